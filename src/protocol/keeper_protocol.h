/* Messages between the supervisor and the keeper. */
#pragma once

#include <glib.h>

/* The vault holds the trusted roots in PEM, the CA's hosts, and each placeholder and secret. */
#define AJ_KEEPER_VAULT_TYPE "(sasa(ss))"

/* Stands for the mutations of a GraphQL request that cannot be read. */
#define AJ_KEEPER_UNREADABLE "(unreadable)"

enum {
    AJ_KEEPER_MAX_SECRETS = 64,
    AJ_KEEPER_MAX_CONNECTIONS = 512,
    AJ_KEEPER_MAX_FILE = 16 * 1024 * 1024,
};

typedef enum {
    /* To the keeper. All but the last come with a descriptor. */
    AJ_KEEPER_VAULT,     /* a memfd with the vault */
    AJ_KEEPER_AUTHORITY, /* a memfd: the CA's certificate, a NUL, its key. Filled if empty. */
    AJ_KEEPER_UPSTREAM,  /* a socket through the broker to the next client's server */
    AJ_KEEPER_CLIENT,    /* the socket of a program in the jail */
    AJ_KEEPER_VERDICT,   /* an empty text allows; any other is the body of the 403 */

    /* From the keeper. */
    AJ_KEEPER_READY,   /* a text means that the keeper could not start */
    AJ_KEEPER_REQUEST, /* asks for a verdict */
    AJ_KEEPER_PROBLEM, /* a failure on a connection, for the log and the summary */
    AJ_KEEPER_CLOSED,
} AjKeeperKind;

typedef struct {
    guint32 kind;
    guint32 id;      /* the connection */
    guint32 request; /* REQUEST and VERDICT: a number that the keeper gives each HTTP request */
    guint16 port;
    guint16 has_rules;
    guint64 secrets;       /* CLIENT: a bit for each secret that its host may get */
    guint64 plain_secrets; /* CLIENT: those of them that it may also get without TLS */
    guint64 is_graphql;    /* VERDICT: ask about each mutation in the request's body too */
    char method[32];
    char mutation[128]; /* REQUEST: the GraphQL mutation to judge; empty for the request itself */
    char text[2048];    /* a client's host, a request's path, or a message for the user */
} AjKeeperMessage;

/* Ends the texts. Call it on every message received. */
static inline void aj_keeper_message_clamp(AjKeeperMessage *message)
{
    message->method[sizeof message->method - 1] = '\0';
    message->mutation[sizeof message->mutation - 1] = '\0';
    message->text[sizeof message->text - 1] = '\0';
}

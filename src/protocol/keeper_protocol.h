/* What the supervisor and the keeper say to each other. */
#pragma once

#include <glib.h>

/* The vault: the upstream roots in PEM, the domains of the CA, and each placeholder and value. */
#define AJ_KEEPER_VAULT_TYPE "(sasa(ss))"

enum {
    AJ_KEEPER_MAX_SECRETS = 64,
    AJ_KEEPER_MAX_CONNECTIONS = 512,
    AJ_KEEPER_MAX_FILE = 16 * 1024 * 1024,
};

typedef enum {
    /* To the keeper. All but the last come with a descriptor. */
    AJ_KEEPER_VAULT,
    AJ_KEEPER_AUTHORITY, /* memory with the CA's certificate, a NUL and its key; filled if empty */
    AJ_KEEPER_UPSTREAM,  /* leads to the server of the next client */
    AJ_KEEPER_CLIENT,
    AJ_KEEPER_VERDICT, /* an empty text allows; any other is the body of the 403 */

    /* From it. */
    AJ_KEEPER_READY, /* with a text, it has failed */
    AJ_KEEPER_REQUEST,
    AJ_KEEPER_PROBLEM,
    AJ_KEEPER_CLOSED,
} AjKeeperKind;

typedef struct {
    guint32 kind;
    guint32 id;      /* the connection */
    guint32 request; /* REQUEST and VERDICT: a number that the keeper gives each HTTP request */
    guint16 port;
    guint16 has_rules;
    guint64 secrets; /* of a client: a bit for each secret that its host may get */
    char method[32];
    char text[2048]; /* a client's host, a request's path, or words for people */
} AjKeeperMessage;

static inline void aj_keeper_message_clamp(AjKeeperMessage *message)
{
    message->method[sizeof message->method - 1] = '\0';
    message->text[sizeof message->text - 1] = '\0';
}

/* Messages between the supervisor and the keeper. */
#pragma once

#include <glib.h>

/* Stands for the mutations of a GraphQL request that cannot be read. */
#define AJ_KEEPER_UNREADABLE "(unreadable)"

enum {
    AJ_KEEPER_MAX_CONNECTIONS = 512,
    AJ_KEEPER_MAX_FILE = 16 * 1024 * 1024,
};

typedef enum {
    /* To the keeper. All but the last come with a descriptor. */
    AJ_KEEPER_TRUST,     /* a memfd: the trusted roots in PEM, and a NUL */
    AJ_KEEPER_AUTHORITY, /* a memfd: the CA's certificate, a NUL, its key. Filled if empty. */
    AJ_KEEPER_UPSTREAM,  /* a socket through the broker to the next client's server */
    AJ_KEEPER_CLIENT,    /* the socket of a program in the jail */
    AJ_KEEPER_VERDICT,   /* an empty text allows; any other is the body of the 403 */

    /* From the keeper. */
    AJ_KEEPER_READY,      /* a text means that the keeper could not start */
    AJ_KEEPER_REQUEST,    /* asks for a verdict */
    AJ_KEEPER_CREDENTIAL, /* asks for a verdict on one credential, and for its real value */
    AJ_KEEPER_TOKENS,     /* hands over a request to a token endpoint, to be answered outside */
    AJ_KEEPER_PROBLEM,    /* a failure on a connection, for the log and the summary */
    AJ_KEEPER_CLOSED,
} AjKeeperKind;

typedef enum {
    AJ_CREDENTIAL_USUAL_HEADER, /* such as Authorization */
    AJ_CREDENTIAL_NAMED_HEADER, /* one that the CLIENT order names */
    AJ_CREDENTIAL_ELSEWHERE,    /* the query or a cookie, where no secret is ever put */
} AjCredentialPlace;

typedef struct {
    guint32 kind;
    guint32 id;      /* the connection */
    guint32 request; /* a number that the keeper gives each question, and its VERDICT repeats */
    guint16 port;
    guint8 has_rules;    /* CLIENT: normalise each request's path, and ask about it */
    guint8 is_graphql;   /* VERDICT: ask about each mutation in the request's body too */
    guint16 is_tls;      /* CREDENTIAL */
    guint8 is_form;      /* REQUEST: its body is a form */
    guint8 wants_tokens; /* VERDICT: read the body, and send TOKENS */
    guint32 place;       /* CREDENTIAL: an AjCredentialPlace */
    char method[32];
    char mutation[128]; /* REQUEST: the GraphQL mutation to judge; empty for the request itself */
    char text[2048];    /* a client's host, a request's path, or a message for the user */
    char header[256];   /* CLIENT: more headers that carry secrets. CREDENTIAL: its header. */
    /*
     * CREDENTIAL: as sent; its VERDICT: with the secrets put in, or empty. TOKENS: the request in
     * HTTP/1, or empty if it does not fit; its VERDICT: as in AJ_EXCHANGE_ANSWER.
     */
    char credential[8192];
} AjKeeperMessage;

/* Ends the texts. Call it on every message received. */
static inline void aj_keeper_message_clamp(AjKeeperMessage *message)
{
    message->method[sizeof message->method - 1] = '\0';
    message->mutation[sizeof message->mutation - 1] = '\0';
    message->text[sizeof message->text - 1] = '\0';
    message->header[sizeof message->header - 1] = '\0';
    message->credential[sizeof message->credential - 1] = '\0';
}

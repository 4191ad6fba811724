/*
 * A login, as an array of strings that AjLoginField indexes. In a login's description, which comes
 * from [logins], each member field is a path in the file. In a login, it is the value at that path.
 * A field that does not apply is empty.
 */
#pragma once

#include <glib.h>

/* Every placeholder of a login ends with its stem, its generation and this. */
#define AJ_LOGIN_MARK "agentjailplaceholder"

enum {
    AJ_LOGIN_STEM_LENGTH = 24,
    AJ_LOGIN_GENERATION_LENGTH = 8,
};

typedef enum {
    /* Members. The first four are secret. */
    AJ_LOGIN_ACCESS,
    AJ_LOGIN_REFRESH,
    AJ_LOGIN_ID,
    AJ_LOGIN_CLIENT_SECRET,
    AJ_LOGIN_EXPIRY, /* in milliseconds since 1970 */
    AJ_LOGIN_EXPIRY_SECONDS,
    AJ_LOGIN_REFRESH_EXPIRY,
    AJ_LOGIN_REFRESHED,
    AJ_LOGIN_SCOPE,
    AJ_LOGIN_CLIENT,
    AJ_LOGIN_SERVER,
    AJ_LOGIN_ISSUER,
    AJ_LOGIN_TOKEN_URL,

    /* The other keys of [logins]. */
    AJ_LOGIN_FILE,
    AJ_LOGIN_ENTRY, /* in a login, with the member's name or index in place of a "*" */
    AJ_LOGIN_HOSTS,
    AJ_LOGIN_SECRET,
    AJ_LOGIN_ENDPOINT,
    AJ_LOGIN_CLIENT_ID,
    AJ_LOGIN_LOCKS,
    AJ_LOGIN_EXTRAS,
    AJ_LOGIN_SHOWS,

    AJ_LOGIN_NAME,
    AJ_LOGIN_STEM,         /* the same for as long as the login keeps its place in its file */
    AJ_LOGIN_PLACEHOLDERS, /* one for each secret member */
    AJ_LOGIN_FIELDS = AJ_LOGIN_PLACEHOLDERS + AJ_LOGIN_EXPIRY,

    AJ_LOGIN_SECRETS = AJ_LOGIN_EXPIRY,
    AJ_LOGIN_MEMBERS = AJ_LOGIN_FILE,
    AJ_LOGIN_KEYS = AJ_LOGIN_NAME,
} AjLoginField;

/* A login whose fields are all empty. */
GStrv aj_login_new(void);

/* A NULL value, or one with a control character, empties the field. */
void aj_login_set(GStrv login, AjLoginField field, const char *value);

/* Between processes, a login is one line for each field. Unpacking returns NULL for other text. */
char *aj_login_pack(GStrv login);
GStrv aj_login_unpack(const char *text);

/* Whether a field that is a list with commas has this item. */
gboolean aj_login_lists(GStrv login, AjLoginField field, const char *item);

/* Whether `text` holds one of the login's real secrets. */
gboolean aj_login_leaks(GStrv login, const char *text);

/* Returns NULL if `text` is no placeholder of a login. */
char *aj_login_stem_of(const char *text);

/* Messages between the supervisor and agentjail-login, which serves one request for tokens. */
typedef enum {
    /* To the helper. It gets the first three at its start, and the last two as replies. */
    AJ_EXCHANGE_TRUST,   /* with the keeper's memfd of trusted certificates */
    AJ_EXCHANGE_REQUEST, /* the URL, a newline, and the jail's request in HTTP/1 */
    AJ_EXCHANGE_LOGIN,   /* a login; at the start, any that has this endpoint */
    AJ_EXCHANGE_SOCKET,  /* with a socket through the broker to the URL's server */

    /* From the helper. */
    AJ_EXCHANGE_FIND,    /* a stem → that login, read again under its locks */
    AJ_EXCHANGE_DIAL,    /* → a socket */
    AJ_EXCHANGE_STORE,   /* a login with the new tokens → the login, once it is on disk */
    AJ_EXCHANGE_SAVE,    /* a reply that was not understood, and may hold the only valid tokens */
    AJ_EXCHANGE_ANSWER,  /* for the jail: a status, a space and JSON; empty to let the request pass
                          */
    AJ_EXCHANGE_REFUSAL, /* a status, a space and the reason */
} AjExchangeKind;

typedef struct {
    guint32 kind;
    char text[60 * 1024];
} AjExchangeMessage;

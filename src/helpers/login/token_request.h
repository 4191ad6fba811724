/* The jail's request to a token endpoint, and the one that is sent in its place. */
#pragma once

#include <jansson.h>

#include "helpers/http/request.h"
#include "protocol/login.h"

typedef enum {
    AJ_GRANT_OTHER,   /* it involves no placeholder, and logs nobody in */
    AJ_GRANT_REFRESH, /* of a placeholder */
    AJ_GRANT_NEW,     /* an authorization code or a device code */
    AJ_GRANT_REFUSED, /* any other use of a placeholder, such as a token exchange */
} AjGrantKind;

typedef struct {
    AjHttpRequest head;
    gboolean is_json;
    json_t *parameters; /* an object */
    AjGrantKind grant;
} AjTokenRequest;

void aj_token_request_clear(AjTokenRequest *request);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjTokenRequest, aj_token_request_clear)

/* Refuses what a server could read differently. Clear `request` afterwards, even on failure. */
gboolean aj_token_request_parse(const char *text, AjTokenRequest *request, GError **error);

/* The parameter's value, or "" if it is missing or no string. */
const char *aj_token_request_get(const AjTokenRequest *request, const char *name);

/* Whether the request is for a token of the login's server. A login without one takes any. */
gboolean aj_token_request_is_for(const AjTokenRequest *request, GStrv login);

/*
 * Returns the request for the server, with the login's secrets. Fails if a refresh names another
 * client or resource than the login's.
 */
GString *aj_token_request_format(const AjTokenRequest *request, GStrv login, GUri *url,
                                 GError **error);

/* Begins a request on a connection of its own. The caller ends the head. */
GString *aj_token_request_begin(const char *method, GUri *server, const char *path);

/* Finds the credentials in a request, and puts real ones in their place. */
#pragma once

#include "helpers/http/request.h"
#include "protocol/keeper_protocol.h"

typedef struct {
    AjCredentialPlace place;
    guint header; /* its number in the request, unless the place is AJ_CREDENTIAL_ELSEWHERE */
    char *text;   /* for a Basic login, the decoded USER:PASSWORD */
    gboolean is_basic;
} AjCredential;

/* Returns an array of AjCredential. `named` lists further headers, as for aj_http_header_is(). */
GArray *aj_credentials_find(const AjHttpRequest *request, const char *named);

/* Does nothing outside a header, or if `real` could not stand in one. */
void aj_credential_replace(AjHttpRequest *request, const AjCredential *credential,
                           const char *real);

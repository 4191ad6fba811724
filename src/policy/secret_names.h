/* Tells by a setting's name or value that it holds a secret. */
#pragma once

#include <glib.h>

/* TRUE for API_KEY, dbPassword and _authToken, but not for MAX_OUTPUT_TOKENS or TOKEN_FILE. */
gboolean aj_name_looks_secret(const char *name);

/* Whether `text` holds a URL with a password, or an HTTP URL with a user, which is often a token.
 */
gboolean aj_text_has_url_password(const char *text);

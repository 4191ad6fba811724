/* Tells by a setting's name or value that it holds a secret. */
#pragma once

#include <glib.h>

/* Turns "db.adminPassword2" into "_DB_ADMIN_PASSWORD__". */
char *aj_name_mark_words(const char *name);

/* TRUE for API_KEY, dbPassword and _authToken, but not for MAX_OUTPUT_TOKENS or TOKEN_FILE. */
gboolean aj_name_looks_secret(const char *name);

/* Whether `text` holds a URL with a password, or an HTTP URL with a user, which is often a token.
 */
gboolean aj_text_has_url_password(const char *text);

/* The length of a token's well-known prefix, such as "ghp_", which programs check for; or 0. */
gsize aj_secret_prefix_length(const char *value);

/* Whether a variable of this name holds "NAME: VALUE" lines, of which only values are secret. */
gboolean aj_name_holds_headers(const char *name);

/* Finds the server that a file's other settings name for a secret, such as an MCP server's URL. */
#pragma once

#include "helpers/parse/redact/document.h"

/* Returns the index that aj_servers_find() needs. It points into the document. */
GHashTable *aj_servers_index(const AjDocument *document, gboolean has_variables);

/* Returns a URL, or NULL. */
const char *aj_servers_find(GHashTable *servers, const AjName *name);

/* JSON. The writer is our own, since it must also escape characters that could steer a terminal. */
#pragma once

#include <glib.h>

/* Writers append to `json` and place the commas. `key` is NULL at the top and in an array. */
void aj_json_open(GString *json, const char *key, char bracket);
void aj_json_close(GString *json, char bracket);
void aj_json_number(GString *json, const char *key, gint64 value);
void aj_json_boolean(GString *json, const char *key, gboolean value);

/* A NULL value writes nothing. */
void aj_json_string(GString *json, const char *key, const char *value);

/* A string that may hold NULs. As in any string, a byte that is not UTF-8 becomes U+FFFD. */
void aj_json_bytes(GString *json, const char *key, const GString *value);

/* Reads a non-empty object of strings and integers into a table of strings. NULL for other text. */
GHashTable *aj_json_parse_flat(const char *text);

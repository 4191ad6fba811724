#include "common/json.h"

#include <jansson.h>

#include "common/text.h"

static void append_escaped(GString *json, const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);

    for (const char *next = valid; *next != '\0'; next = g_utf8_next_char(next)) {
        gunichar character = g_utf8_get_char(next);

        if (character == '"' || character == '\\')
            g_string_append_printf(json, "\\%c", *next);
        else if (aj_text_is_plain(character))
            g_string_append_unichar(json, character);
        else if (character <= 0xffff)
            g_string_append_printf(json, "\\u%04x", character);
        else
            g_string_append_printf(json, "\\u%04x\\u%04x", 0xd7c0 + (character >> 10),
                                   0xdc00 + (character & 0x3ff));
    }
}

static void append_quoted(GString *json, const char *text)
{
    g_string_append_c(json, '"');
    append_escaped(json, text);
    g_string_append_c(json, '"');
}

static void begin_value(GString *json, const char *key)
{
    if (json->len > 0 && strchr("{[\n", json->str[json->len - 1]) == NULL)
        g_string_append_c(json, ',');
    if (key != NULL) {
        append_quoted(json, key);
        g_string_append_c(json, ':');
    }
}

void aj_json_open(GString *json, const char *key, char bracket)
{
    begin_value(json, key);
    g_string_append_c(json, bracket);
}

void aj_json_close(GString *json, char bracket)
{
    g_string_append_c(json, bracket);
}

void aj_json_number(GString *json, const char *key, gint64 value)
{
    begin_value(json, key);
    g_string_append_printf(json, "%" G_GINT64_FORMAT, value);
}

void aj_json_boolean(GString *json, const char *key, gboolean value)
{
    begin_value(json, key);
    g_string_append(json, value ? "true" : "false");
}

void aj_json_string(GString *json, const char *key, const char *value)
{
    if (value == NULL)
        return;
    begin_value(json, key);
    append_quoted(json, value);
}

void aj_json_bytes(GString *json, const char *key, const GString *value)
{
    begin_value(json, key);
    g_string_append_c(json, '"');
    for (gsize at = 0; at <= value->len; at += strlen(value->str + at) + 1) {
        if (at > 0)
            g_string_append(json, "\\u0000");
        append_escaped(json, value->str + at);
    }
    g_string_append_c(json, '"');
}

GHashTable *aj_json_parse_flat(const char *text)
{
    json_auto_t *object = json_loads(text, 0, NULL);
    g_autoptr(GHashTable) members = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        if (json_is_string(value))
            g_hash_table_insert(members, g_strdup(key), g_strdup(json_string_value(value)));
        else if (json_is_integer(value))
            g_hash_table_insert(members, g_strdup(key),
                                g_strdup_printf("%lld", json_integer_value(value)));
        else
            return NULL;
    }
    return g_hash_table_size(members) > 0 ? g_steal_pointer(&members) : NULL;
}

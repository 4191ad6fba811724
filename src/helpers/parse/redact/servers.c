#include "helpers/parse/redact/servers.h"

#include "common/text.h"
#include "helpers/parse/redact/rules.h"
#include "policy/secret_names.h"

enum {
    MAX_SERVICE_LENGTH = 64,
};

/* `service` is the first words, which a variable shares with its URL's, or "" for all of the table.
 */
static char *make_key(const AjName *table, const char *service, gsize length)
{
    return g_strdup_printf("%p %.*s", (void *)table, (int)length, service);
}

/* Returns the key under which a URL of this name is a server, or NULL. */
static char *key_of(const AjField *field, gboolean has_variables)
{
    static const char *const endings[] = { "_API_BASE_URL_", "_BASE_URL_", "_API_URL_",
                                           "_API_BASE_",     "_URL_",      "_ENDPOINT_",
                                           "_HOST_" };
    const AjName *name = field->name;

    if (field->kind == AJ_FIELD_ITEM)
        return aj_text_matches("args|command", name->key) ? make_key(name, "", 0) : NULL;
    if (name->parent->parent != NULL && strcmp(name->parent->parent->key, "remote") == 0)
        return strcmp(name->key, "url") == 0 ? make_key(NULL, "", 0) : NULL;
    if (!has_variables && !aj_table_has_variables(name->parent))
        return aj_text_matches("(?i)(base|http|server)?[-_]?url|api_?base|endpoint|index|registry|"
                               "repository",
                               name->key)
                   ? make_key(name->parent, "", 0)
                   : NULL;

    g_autofree char *words = aj_name_mark_words(name->key);
    for (gsize i = 0; i < G_N_ELEMENTS(endings) && *name->key != '#'; i++) {
        if (g_str_has_suffix(words, endings[i]) && strlen(words) > strlen(endings[i])) {
            /* GOOGLE_GEMINI_BASE_URL goes with GEMINI_API_KEY. */
            const char *service =
                g_str_has_prefix(words, "_GOOGLE_GEMINI_") ? words + strlen("_GOOGLE") : words;

            return make_key(name->parent, service, strlen(service) - strlen(endings[i]));
        }
    }
    return NULL;
}

static const char *look_up(GHashTable *servers, const AjName *table, const char *service,
                           gsize length)
{
    g_autofree char *key = make_key(table, service, length);

    return g_hash_table_lookup(servers, key);
}

/* A proxy such as mcp-remote takes a URL, and then a header such as "Authorization:${TOKEN}". */
static void add_header_variable(GHashTable *servers, const AjField *field)
{
    const char *text = field->text->str;
    const char *url = look_up(servers, field->name, "", 0);

    if (url != NULL && aj_text_matches("[-\\w]+:[\\w ]*\\$\\{\\w+\\}", text)) {
        const char *variable = strchr(text, '{') + 1;

        g_hash_table_insert(servers, make_key(field->name->parent, variable, strlen(variable) - 1),
                            (gpointer)url);
    }
}

GHashTable *aj_servers_index(const AjDocument *document, gboolean has_variables)
{
    GHashTable *servers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = 0; i < document->fields->len; i++) {
        const AjField *field = document->fields->pdata[i];
        const char *url = field->text->str;

        if (field->kind == AJ_FIELD_ITEM)
            add_header_variable(servers, field);
        /* Cargo's index. */
        url += g_str_has_prefix(url, "sparse+") ? strlen("sparse+") : 0;
        if ((field->kind != AJ_FIELD_VALUE && field->kind != AJ_FIELD_ITEM) ||
            field->name->parent == NULL ||
            (!g_str_has_prefix(url, "https://") && !g_str_has_prefix(url, "http://")))
            continue;

        g_autofree char *key = key_of(field, has_variables);
        if (key != NULL && !g_hash_table_contains(servers, key))
            g_hash_table_insert(servers, g_steal_pointer(&key), (gpointer)url);
    }
    return servers;
}

const char *aj_servers_find(GHashTable *servers, const AjName *name)
{
    const AjName *table = name->parent;

    if (table == NULL)
        return NULL;
    /* As in http.URL.extraHeader. */
    if (g_str_has_prefix(table->key, "http://") || g_str_has_prefix(table->key, "https://"))
        return table->key;
    /* Git uses these for each remote. Only the first gets their secrets. */
    if (strcmp(table->key, "http") == 0 || strcmp(table->key, "credential") == 0)
        return look_up(servers, NULL, "", 0);
    if (aj_table_has_headers(table))
        return look_up(servers, table->parent, "", 0);

    g_autofree char *words = aj_name_mark_words(name->key);
    const char *url = look_up(servers, name, "", 0);

    if (url == NULL && aj_table_has_variables(table))
        url = look_up(servers, table->parent, name->key, strlen(name->key));
    /* The longest match wins, and the last is the table's own URL. */
    for (gsize i = strnlen(words, MAX_SERVICE_LENGTH); url == NULL && i-- > 0;)
        if (words[i] == '_')
            url = look_up(servers, table, words, i);
    return url;
}

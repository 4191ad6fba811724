#include "git/config.h"

#include <fcntl.h>

#include "common/text.h"
#include "common/tree.h"
#include "protocol/parse_client.h"

enum {
    MAX_SEARCHED_BYTES = 64 * 1024,
};

static GHashTable *new_table(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_strfreev);
}

GHashTable *aj_git_config_parse(const GString *text)
{
    g_auto(GStrv) settings = aj_parse(AJ_PARSE_CONFIG, text->str, text->len, NULL);
    g_autoptr(GHashTable) lists =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_strv_builder_unref);

    if (settings == NULL)
        return NULL;
    for (char **pair = settings; *pair != NULL; pair += 2) {
        if (strchr(pair[0], '.') == NULL || pair[1] == NULL) {
            aj_parse_reject();
            return NULL;
        }
        if (!g_hash_table_contains(lists, pair[0]))
            g_hash_table_insert(lists, pair[0], g_strv_builder_new());
        g_strv_builder_add(g_hash_table_lookup(lists, pair[0]), pair[1]);
    }

    GHashTable *config = new_table();
    GHashTableIter each;
    gpointer key;
    gpointer list;

    g_hash_table_iter_init(&each, lists);
    while (g_hash_table_iter_next(&each, &key, &list))
        g_hash_table_insert(config, g_strdup(key), g_strv_builder_end(list));
    return config;
}

/* A search misses no name of a section or variable, since git cannot escape or split one. */
static gboolean contains_any(const GString *text, const char *words)
{
    g_autofree char *lower = g_ascii_strdown(text->str, -1);
    g_auto(GStrv) list = g_strsplit(words, " ", -1);

    for (char **word = list; *word != NULL; word++)
        if (strstr(lower, *word) != NULL)
            return TRUE;
    return FALSE;
}

GHashTable *aj_git_config_search(const char *path, const char *words)
{
    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, path, AJ_GIT_CONFIG_MAX_BYTES);
    GHashTable *config =
        text != NULL && contains_any(text, words) ? aj_git_config_parse(text) : NULL;

    return config != NULL ? config : new_table();
}

gboolean aj_git_config_may_hold_secret(const GString *text)
{
    static const char signs[] =
        "://[^\\s@?]{0,300}+[@?]|(?=\\w{0,11}\\d)\\w{12}|\\w{24}|\\b(sk|glpat)-|curl|auth|bearer|"
        "cookie|cred(?!ential[] ])|header|key|pass|proxy|pwd|secret|token|"
        "(pat|pin|psk|pw|salt)\\s*=";
    static GRegex *compiled;

    if (compiled == NULL)
        compiled = g_regex_new(signs, G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
    return text->len > MAX_SEARCHED_BYTES || strlen(text->str) != text->len ||
           g_regex_match(compiled, text->str, 0, NULL);
}

const char *aj_git_config_get(GHashTable *config, const char *key)
{
    char **values = g_hash_table_lookup(config, key);

    return values == NULL ? NULL : values[g_strv_length(values) - 1];
}

gboolean aj_git_values_equal(char **a, char **b)
{
    return a == NULL || b == NULL ? a == b
                                  : g_strv_equal((const char *const *)a, (const char *const *)b);
}

GPtrArray *aj_git_config_diff(GHashTable *before, GHashTable *after)
{
    GPtrArray *keys = g_ptr_array_new();
    GHashTableIter each;
    gpointer key;
    gpointer values;

    g_hash_table_iter_init(&each, after);
    while (g_hash_table_iter_next(&each, &key, &values))
        if (!aj_git_values_equal(g_hash_table_lookup(before, key), values))
            g_ptr_array_add(keys, key);

    g_hash_table_iter_init(&each, before);
    while (g_hash_table_iter_next(&each, &key, NULL))
        if (!g_hash_table_contains(after, key))
            g_ptr_array_add(keys, key);

    g_ptr_array_sort(keys, aj_text_compare_indirect);
    return keys;
}

gboolean aj_git_config_set(GString *text, const char *key, char **values)
{
    g_autoptr(GPtrArray) arguments = g_ptr_array_new_null_terminated(0, NULL, TRUE);

    g_ptr_array_add(arguments, (gpointer)key);
    for (; values != NULL && *values != NULL; values++)
        g_ptr_array_add(arguments, *values);

    g_autofree char *edited = aj_parse_one(AJ_PARSE_CONFIG_EDIT, text->str, text->len,
                                           (const char *const *)arguments->pdata);
    if (edited != NULL)
        g_string_assign(text, edited);
    return edited != NULL;
}

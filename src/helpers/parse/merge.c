/* Chooses how a settings file is merged, and merges JSON by member. */
#include "helpers/parse/merge.h"

#include <fnmatch.h>
#include <jansson.h>

#include "helpers/parse/parsers.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

typedef struct {
    char **bookkeeping; /* patterns for the names of members whose conflicts do not matter */
    gboolean conflict;
} Merger;

gboolean aj_json_make_strict(char *text)
{
    gboolean has_comment = FALSE;
    char *comma = NULL;

    for (char *at = text; *at != '\0'; at++) {
        const char *end = at[0] != '/'   ? NULL
                          : at[1] == '/' ? strchrnul(at, '\n')
                          : at[1] == '*' ? strstr(at + 2, "*/")
                                         : NULL;

        if (end != NULL) {
            gsize length = end - at + (at[1] == '*' ? 2 : 0);

            memset(at, ' ', length);
            at += length - 1;
            has_comment = TRUE;
        } else if (!g_ascii_isspace(*at)) {
            if (comma != NULL && (*at == '}' || *at == ']'))
                *comma = ' ';
            comma = *at == ',' ? at : NULL;
            if (*at == '"')
                while (at[1] != '\0' && *++at != '"')
                    at += *at == '\\' && at[1] != '\0';
        }
    }
    return has_comment;
}

/* Editors on Windows begin a file with a byte-order mark. */
static json_t *load(const char *text, gboolean *has_comment)
{
    g_autofree char *strict = g_strdup(text + (g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0));

    *has_comment = aj_json_make_strict(strict);
    return json_loads(strict, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
}

/* NULL stands for a missing member. */
static gboolean is_same(const json_t *a, const json_t *b)
{
    return a == b || json_equal(a, b);
}

static gboolean has_item(const json_t *array, const json_t *item)
{
    for (gsize i = 0; i < json_array_size(array); i++)
        if (json_equal(json_array_get(array, i), item))
            return TRUE;
    return FALSE;
}

/* Merges lists such as allowed tools. NULL if both sides may have rewritten the same item. */
static json_t *merge_arrays(const json_t *base, const json_t *host, const json_t *jail)
{
    g_autoptr(json_t) merged = json_array();
    json_t *item;
    gsize i;

    json_array_foreach(base, i,
                       item) if (!has_item(host, item) && !has_item(jail, item)) return NULL;
    json_array_foreach(host, i, item) if (has_item(jail, item) || !has_item(base, item))
        json_array_append(merged, item);
    json_array_foreach(jail, i, item) if (!has_item(host, item) && !has_item(base, item))
        json_array_append(merged, item);
    return g_steal_pointer(&merged);
}

static json_t *merge_values(Merger *merger, const char *name, json_t *base, json_t *host,
                            json_t *jail);

static json_t *merge_objects(Merger *merger, json_t *base, json_t *host, json_t *jail)
{
    g_autoptr(json_t) all = json_copy(host);
    json_t *merged = json_object();
    const char *name;
    json_t *value;

    json_object_update_missing(all, jail);
    json_object_foreach (all, name, value)
        if ((value = merge_values(merger, name, json_object_get(base, name),
                                  json_object_get(host, name), json_object_get(jail, name))))
            json_object_set_new(merged, name, value);
    return merged;
}

static json_t *merge_values(Merger *merger, const char *name, json_t *base, json_t *host,
                            json_t *jail)
{
    if (is_same(jail, base) || is_same(jail, host))
        return json_incref(host);
    if (is_same(host, base))
        return json_incref(jail);

    /* The words of two command lines do not make one. */
    gboolean are_lists = json_is_array(host) && json_is_array(jail) && strcmp(name, "args") != 0 &&
                         strcmp(name, "command") != 0;
    gboolean earlier_conflict = merger->conflict;
    json_t *merged = json_is_object(host) && json_is_object(jail)
                         ? merge_objects(merger, base, host, jail)
                     : are_lists ? merge_arrays(base, host, jail)
                                 : NULL;

    merger->conflict |= merged == NULL;
    for (char **pattern = merger->bookkeeping; *pattern != NULL; pattern++)
        if (fnmatch(*pattern, name, 0) == 0)
            merger->conflict = earlier_conflict;
    return merged != NULL ? merged : json_incref(host);
}

/* Returns NULL unless the host's text is JSON. */
static char *merge_json(Merger *merger, const AjMergeTexts *texts)
{
    gboolean has_comments[4];
    g_autoptr(json_t) host = load(texts->host, &has_comments[0]);
    if (host == NULL)
        return NULL;

    g_autoptr(json_t) jail = load(texts->jail, &has_comments[1]);
    g_autoptr(json_t) base = load(texts->base, &has_comments[2]);
    if (jail == NULL) {
        merger->conflict = TRUE;
        return g_strdup(texts->host);
    }

    g_autoptr(json_t) merged = merge_values(merger, "", base, host, jail);
    /* Only a merge by line keeps comments. It is used if it means the same. */
    if (has_comments[0] || has_comments[1]) {
        gboolean loses_lines = FALSE;
        g_autofree char *by_line = aj_merge_lines(texts, FALSE, &loses_lines);
        g_autoptr(json_t) meaning = load(by_line, &has_comments[3]);
        gboolean is_usable = json_equal(meaning, merged);

        merger->conflict |= has_comments[1] && (loses_lines || !is_usable);
        if (is_usable)
            return g_steal_pointer(&by_line);
    }

    g_autofree char *text = json_dumps(merged, JSON_INDENT(2));
    return g_strconcat(text, "\n", NULL);
}

/* Two scripts, or two documents with front matter, cannot be joined into one. */
static gboolean has_own_head(const char *text)
{
    return g_str_has_prefix(text, "#!") || g_str_has_prefix(text, "---");
}

GStrv aj_parse_merge(const GString *input, char **arguments)
{
    if (g_strv_length(arguments) < 4 || strlen(input->str) != input->len)
        return NULL;

    const char *name = arguments[0];
    gboolean base_is_known = *arguments[1] != '\0';
    AjMergeTexts texts = { arguments[2], arguments[3], input->str };
    Merger merger = { arguments + 4, FALSE };
    g_autofree char *merged = merge_json(&merger, &texts);

    if (merged == NULL &&
        (!base_is_known || g_regex_match_simple("\\.jsonc?$", name, G_REGEX_RAW, 0) ||
         (*texts.base == '\0' && (has_own_head(texts.host) || has_own_head(texts.jail)))))
        return AJ_ANSWER(arguments[3], "conflict");
    if (merged == NULL)
        merged = aj_merge_lines(
            &texts,
            g_regex_match_simple("(\\.(toml|ini|conf|cfg)|config|rc)$", name, G_REGEX_RAW, 0),
            &merger.conflict);
    return AJ_ANSWER(merged, merger.conflict ? "conflict" : "");
}

GStrv aj_parse_unredact(const GString *input, char **arguments)
{
    if (g_strv_length(arguments) != 2 || strlen(input->str) != input->len)
        return NULL;

    g_autofree char *text =
        aj_restore_lines(&(AjMergeTexts){ arguments[0], arguments[1], input->str });
    return text == NULL ? NULL : AJ_ANSWER(text);
}

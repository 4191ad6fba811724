/* Drops what an agent's settings hold about the user's other projects. */
#include <jansson.h>

#include "helpers/parse/parsers.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

static gboolean is_within(const char *path, const char *directory)
{
    gsize length = strlen(directory);

    return length > 0 && strncmp(path, directory, length) == 0 &&
           (path[length] == '\0' || path[length] == '/' || directory[length - 1] == '/');
}

/* `own` has the project and its main checkout. */
static gboolean is_own(const char *path, char **own)
{
    return path != NULL && (is_within(path, own[0]) || strcmp(path, own[1]) == 0);
}

/* Returns FALSE if nothing of the entry is to stay. */
static gboolean trim_entry(const char *key, json_t *entry, char **own)
{
    const char *name;
    json_t *value;
    void *next;

    if (is_own(key, own))
        return TRUE;

    /* A directory passes its flags, such as trust, on to the projects in it. */
    if (json_is_object(entry) && (is_within(own[0], key) || is_within(own[1], key))) {
        json_object_foreach_safe(entry, next, name, value) if (!json_is_boolean(value))
            json_object_del(entry, name);
        return TRUE;
    }

    for (gsize i = json_array_size(entry); i-- > 0;)
        if (!is_own(json_string_value(json_array_get(entry, i)), own))
            json_array_remove(entry, i);
    return json_array_size(entry) > 0;
}

static gboolean is_surrogate(const char *at, const char *second_digits)
{
    return g_ascii_strncasecmp(at, "\\ud", 3) == 0 && strspn(at + 3, second_digits) > 0 &&
           strnlen(at, 6) == 6;
}

/* JavaScript saves half of an emoji where it has cut a prompt short. Jansson would refuse that. */
static void replace_lone_surrogates(char *text)
{
    for (char *at = text; (at = strchr(at, '\\')) != NULL && at[1] != '\0'; at += 2)
        if (is_surrogate(at, "89abAB") && is_surrogate(at + 6, "cdefCDEF"))
            at += 6;
        else if (is_surrogate(at, "89abcdefABCDEF"))
            memcpy(at + 2, (char[]){ 'f', 'f', 'f', 'd' }, 4);
}

GStrv aj_parse_other_projects(const GString *input, char **arguments)
{
    if (g_strv_length(arguments) < 2 || strlen(input->str) != input->len)
        return NULL;

    g_autofree char *text =
        g_strdup(input->str + (g_str_has_prefix(input->str, "\xef\xbb\xbf") ? 3 : 0));
    replace_lone_surrogates(text);

    g_autoptr(json_t) settings = json_loads(text, JSON_ALLOW_NUL, NULL);
    if (settings == NULL)
        return NULL;

    for (char **member = arguments + 2; *member != NULL; member++) {
        json_t *entries = json_object_get(settings, *member);
        const char *key;
        json_t *entry;
        void *next;

        json_object_foreach_safe(entries, next, key, entry) if (!trim_entry(key, entry, arguments))
            json_object_del(entries, key);
    }

    g_autofree char *trimmed = json_dumps(settings, JSON_INDENT(2));
    return trimmed == NULL ? NULL : AJ_ANSWER(trimmed);
}

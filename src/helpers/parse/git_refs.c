/* Reads and edits git's packed-refs, and reads reflogs. */
#include "git/refs.h"
#include "helpers/parse/parsers.h"

/* Ends the line after its id, and returns the rest. Returns NULL if it starts with no id. */
static const char *split_line(char *line)
{
    const char *id = strsep(&line, " ");

    return aj_git_is_object_id(id) ? line : NULL;
}

GStrv aj_parse_packed(const GString *input, char **arguments)
{
    g_autoptr(GStrvBuilder) refs = g_strv_builder_new();
    g_autofree char *copy = g_strdup(input->str);

    (void)arguments;
    for (char *rest = copy, *line; (line = strsep(&rest, "\n")) != NULL;) {
        const char *name = split_line(line);

        if (name != NULL)
            g_strv_builder_add_many(refs, name, line, NULL);
    }
    return g_strv_builder_end(refs);
}

GStrv aj_parse_packed_edit(const GString *input, char **arguments)
{
    g_autoptr(GHashTable) edited = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) added = g_string_new(NULL);
    g_autoptr(GString) result = g_string_new(NULL);
    g_autofree char *copy = g_strdup(input->str);
    gboolean keeps = TRUE;

    for (char **edit = arguments; *edit != NULL; edit += 2) {
        g_hash_table_add(edited, edit[0]);
        if (*edit[1] != '\0')
            g_string_append_printf(added, "%s %s\n", edit[1], edit[0]);
    }

    for (char *rest = copy, *line; (line = strsep(&rest, "\n")) != NULL;) {
        g_autofree char *split = g_strdup(line);
        const char *name = split_line(split);

        /*
         * A "^" line belongs to the ref before it. The header promises that the file is sorted and
         * peeled, which is no longer true once refs are appended.
         */
        if (*line != '^')
            keeps = name != NULL ? !g_hash_table_contains(edited, name) : added->len == 0;
        if (keeps && *line != '\0')
            g_string_append_printf(result, "%s\n", line);
    }
    return AJ_ANSWER(g_string_append(result, added->str)->str);
}

static char *find_branch(const char *message)
{
    static const char *const openings[] = { "\tWIP on ", "\tOn ", "\tcheckout: moving from " };

    for (gsize i = 0; message != NULL && i < G_N_ELEMENTS(openings); i++) {
        if (!g_str_has_prefix(message, openings[i]))
            continue;

        const char *name = message + strlen(openings[i]);
        return g_strdup_printf("refs/heads/%.*s", (int)strcspn(name, ": "), name);
    }
    return g_strdup("");
}

/* A line is "OLD NEW AUTHOR TIME<tab>MESSAGE". */
GStrv aj_parse_reflog(const GString *input, char **arguments)
{
    g_autoptr(GStrvBuilder) lines = g_strv_builder_new();
    g_autofree char *copy = g_strdup(input->str);

    (void)arguments;
    for (char *rest = copy, *line; (line = strsep(&rest, "\n")) != NULL;) {
        const char *text = split_line(line);
        g_autofree char *id = text == NULL ? NULL : g_strndup(text, strcspn(text, " "));
        g_autofree char *branch = text == NULL ? NULL : find_branch(strchr(text, '\t'));

        if (aj_git_is_object_id(id))
            g_strv_builder_add_many(lines, id, branch, text, NULL);
    }
    return g_strv_builder_end(lines);
}

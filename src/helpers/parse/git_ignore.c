/* Matches paths against the patterns of one .gitignore: see gitignore(5). */
#include <fnmatch.h>

#include "common/path.h"
#include "git/ignore.h"
#include "helpers/parse/parsers.h"

typedef struct {
    gboolean negates;
    gboolean is_for_directories;
    gboolean is_anchored;
    char glob[];
} Pattern;

static void cut_line_end(char *line)
{
    gsize length = strlen(line) - g_str_has_suffix(line, "\r");
    gsize kept = 0; /* the length without trailing spaces that are not escaped */

    for (gsize i = 0; i < length; i++) {
        if (line[i] == ' ')
            continue;
        i += line[i] == '\\' && i + 1 < length;
        kept = i + 1;
    }
    line[kept] = '\0';
}

static Pattern *parse_line(char *line)
{
    gboolean negates = *line == '!';

    if (*line == '#')
        return NULL;
    cut_line_end(line);
    line += negates;

    gboolean is_for_directories = g_str_has_suffix(line, "/");
    line[strlen(line) - is_for_directories] = '\0';
    if (*line == '\0')
        return NULL;

    /* Two stars at the end match what is inside a directory, and not the directory itself. */
    g_autofree char *glob =
        g_strconcat(line + (*line == '/'), g_str_has_suffix(line, "/**") ? "/*" : "", NULL);
    Pattern *pattern = g_malloc(sizeof *pattern + strlen(glob) + 1);

    *pattern = (Pattern){ negates, is_for_directories, strchr(line, '/') != NULL };
    memcpy(pattern->glob, glob, strlen(glob) + 1);
    return pattern;
}

static GPtrArray *parse_patterns(const char *text)
{
    g_autofree char *copy = g_strdup(text + (g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0));
    GPtrArray *patterns = g_ptr_array_new_with_free_func(g_free);

    for (char *rest = copy, *line; (line = strsep(&rest, "\n")) != NULL;) {
        Pattern *pattern = parse_line(line);

        if (pattern != NULL)
            g_ptr_array_add(patterns, pattern);
    }
    return patterns;
}

static AjIgnoreVerdict judge(const GPtrArray *patterns, const char *argument)
{
    gboolean is_directory = g_str_has_suffix(argument, "/");
    g_autofree char *path = g_strndup(argument, strlen(argument) - is_directory);
    const char *slash = strrchr(path, '/');
    const char *name = slash == NULL ? path : slash + 1;

    for (guint i = patterns->len; i > 0; i--) {
        const Pattern *pattern = patterns->pdata[i - 1];

        if ((is_directory || !pattern->is_for_directories) &&
            (pattern->is_anchored ? aj_path_matches(path, pattern->glob)
                                  : fnmatch(pattern->glob, name, 0) == 0))
            return pattern->negates ? AJ_IGNORE_NO : AJ_IGNORE_YES;
    }
    return AJ_IGNORE_UNSAID;
}

GStrv aj_parse_ignore(const GString *input, char **arguments)
{
    g_autoptr(GPtrArray) patterns = parse_patterns(input->str);
    g_autoptr(GString) verdicts = g_string_new(NULL);

    for (char **path = arguments; *path != NULL; path++)
        g_string_append_c(verdicts, (char)('0' + judge(patterns, *path)));
    return AJ_ANSWER(verdicts->str);
}

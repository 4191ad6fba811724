#include "git/ignore.h"

#include <fnmatch.h>

#include "common/path.h"
#include "protocol/parse_client.h"

typedef struct {
    gboolean negates;
    gboolean is_for_directories;
    gboolean is_anchored;
    char glob[];
} Pattern;

static void cut_line_end(char *line)
{
    gsize length = strlen(line) - g_str_has_suffix(line, "\r");
    gsize kept = 0; /* without the spaces at its end that no backslash escapes */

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

    /* A final two stars need at least one name there. */
    g_autofree char *glob =
        g_strconcat(line + (*line == '/'), g_str_has_suffix(line, "/**") ? "/*" : "", NULL);
    Pattern *pattern = g_malloc(sizeof *pattern + strlen(glob) + 1);

    *pattern = (Pattern){ negates, is_for_directories, strchr(line, '/') != NULL };
    memcpy(pattern->glob, glob, strlen(glob) + 1);
    return pattern;
}

GPtrArray *aj_ignore_parse(const char *text)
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

AjIgnoreVerdict aj_ignore_judge(const GPtrArray *patterns, const char *path, gboolean is_directory)
{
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

/* Git fills info/exclude with comments, which are not worth starting the helper for. */
static gboolean has_patterns(const char *text)
{
    while (*text == '#' || *text == '\n')
        text += *text == '#' ? strcspn(text, "\n") : 1;
    return *text != '\0';
}

guint8 *aj_ignore_judge_all(const GString *rules, const GPtrArray *paths)
{
    guint8 *verdicts = g_new0(guint8, paths->len);

    if (rules == NULL || paths->len == 0 || !has_patterns(rules->str))
        return verdicts;

    g_autofree const char **arguments = g_new0(const char *, paths->len + 1);
    memcpy(arguments, paths->pdata, paths->len * sizeof *arguments);

    g_autofree char *digits = aj_parse_one(AJ_PARSE_IGNORE, rules->str, rules->len, arguments);
    if (digits == NULL || strspn(digits, "012") != paths->len) {
        aj_parse_reject();
        return verdicts;
    }
    for (guint i = 0; i < paths->len; i++)
        verdicts[i] = digits[i] - '0';
    return verdicts;
}

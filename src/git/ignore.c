#include "git/ignore.h"

#include "protocol/parse_client.h"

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

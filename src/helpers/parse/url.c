/* Reads a URL that a jail wants opened. Accepts only what every browser reads in the same way. */
#include "helpers/parse/parsers.h"

/* The host may have no backslash or percent sign, since browsers would reinterpret both. */
static const char url_pattern[] = "^((?i:https?))://([-\\w.]+|\\[[\\da-fA-F:]+\\])(:[1-9]\\d{0,4}|)"
                                  "(?:[/?#][!-~]*)?\\z";
static const char callback_pattern[] =
    "(?i)[?&#][-\\w]+=https?://(?:localhost|127\\.0\\.0\\.1|\\[::1\\]):(\\d{1,5})(?:[/?&#]|\\z)";

static GStrv match(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) found = NULL;

    return g_regex_match(regex, text, 0, &found) ? g_match_info_fetch_all(found) : NULL;
}

/* Returns the loopback port that a parameter names, or NULL. */
static char *find_callback_port(const char *url)
{
    g_autofree char *text = g_strdup(url);

    /* A login page may carry the real request as a parameter, escaped once more. */
    for (int depth = 0; depth < 3 && text != NULL; depth++) {
        g_auto(GStrv) parts = match(callback_pattern, text);
        g_autofree char *escaped = g_steal_pointer(&text);

        if (parts != NULL && g_ascii_string_to_unsigned(parts[1], 10, 1, G_MAXUINT16, NULL, NULL))
            return g_strdup(parts[1]);
        text = g_uri_unescape_string(escaped, NULL);
    }
    return NULL;
}

GStrv aj_parse_url(const GString *input, char **arguments)
{
    g_auto(GStrv) parts = match(url_pattern, input->str);
    g_autofree char *callback = parts == NULL ? NULL : find_callback_port(input->str);

    (void)arguments;
    return parts == NULL
               ? NULL
               : AJ_ANSWER(parts[1], parts[2], parts[3], callback != NULL ? callback : "");
}

#include "policy/http.h"

#include "common/error.h"
#include "policy/line.h"

enum {
    METHOD,
    /* Two readings of a path: an escaped slash may or may not end a segment. */
    PATTERN,
    PATTERN_WITH_ESCAPES,
    MAX_PATTERN = 512,
};

/* Paths are compared without escapes, letter case or a last slash, as some servers do. */
static char *fold(const char *path, int reading)
{
    g_autoptr(GString) text = g_string_ascii_down(g_string_new(path));

    if (reading == PATTERN_WITH_ESCAPES)
        g_string_replace(text, "%2f", "%252f", 0);

    g_autofree char *decoded = g_uri_unescape_string(text->str, NULL);
    char *folded = g_ascii_strdown(decoded != NULL ? decoded : path, -1);

    if (g_str_has_suffix(folded, "/"))
        folded[strlen(folded) - 1] = '\0';
    return folded;
}

static gboolean is_plain_path(const char *path)
{
    g_autofree char *decoded = g_uri_unescape_string(path, "*");
    g_autofree char *closed = g_strconcat(decoded, "/", NULL);

    return decoded != NULL && strlen(path) <= MAX_PATTERN && strpbrk(path, "?# \t") == NULL &&
           strstr(decoded, "//") == NULL && strstr(closed, "/./") == NULL &&
           strstr(closed, "/../") == NULL;
}

gboolean aj_http_read_subject(const char *text, AjRule *rule, GError **error)
{
    const char *rest;
    g_autofree char *first = aj_line_first_word(text, &rest);
    g_autofree char *method = g_ascii_strup(first, -1);
    g_autofree char *url = aj_line_unquote(rest);
    const char *authority = g_str_has_prefix(url, "https://") ? url + strlen("https://") : url;
    const char *slash = strchr(authority, '/');
    const char *path = slash != NULL ? slash : "/**";
    g_autofree char *host = g_strndup(authority, strcspn(authority, "/"));

    if (*host == '\0' || *method == '\0' ||
        (strcmp(method, "*") != 0 && method[strspn(method, G_CSET_A_2_Z "-")] != '\0'))
        return aj_fail(error, "an HTTP rule has one method or *, and then a host and a path; write "
                              "it as in DELETE api.example.org/**");
    if (!is_plain_path(path))
        return aj_fail(error,
                       "'%.80s' is not a plain path; leave out the scheme, the query, dots and "
                       "doubled slashes, and keep it to 512 bytes",
                       url);
    if (!aj_destination_parse(host, FALSE, &rule->destination, error))
        return FALSE;
    if (!aj_destination_is_named(&rule->destination))
        return aj_fail(error, "an HTTP rule cannot be about '%.80s'; write a name or *.DOMAIN",
                       host);

    g_autofree char *spelt = aj_destination_format(&rule->destination);
    rule->subject = g_strconcat(method, " ", spelt, path, NULL);
    rule->words = g_new0(char *, 4);
    rule->words[METHOD] = g_steal_pointer(&method);
    rule->words[PATTERN] = fold(path, PATTERN);
    rule->words[PATTERN_WITH_ESCAPES] = fold(path, PATTERN_WITH_ESCAPES);
    return TRUE;
}

/* The jail chooses the path, so matching must take linear time for each pattern character. */
static gboolean matches(const char *pattern, const char *path)
{
    gsize length = strlen(path);
    g_autofree guint8 *reached = g_malloc0(length + 1);

    reached[0] = TRUE;
    while (*pattern != '\0') {
        gsize stars = strspn(pattern, "*");
        /* Two stars as a whole segment may also stand for no segment. */
        gboolean is_subtree =
            g_str_has_prefix(pattern, "/**") && (pattern[3] == '/' || pattern[3] == '\0');

        if (is_subtree) {
            gboolean inside = FALSE;

            for (gsize i = 0; i <= length; i++) {
                reached[i] |= inside;
                inside |= reached[i] && path[i] == '/';
            }
        } else if (stars > 0) {
            for (gsize i = 0; i < length; i++)
                reached[i + 1] |= reached[i] && (stars > 1 || path[i] != '/');
        } else {
            for (gsize i = length; i > 0; i--)
                reached[i] = reached[i - 1] && path[i - 1] == *pattern;
            reached[0] = FALSE;
        }
        pattern += is_subtree ? 3 : MAX(stars, 1);
    }
    return reached[length];
}

/* The host counts most, then the literal characters of the path, then the method. */
static guint specificity(const AjRule *rule)
{
    guint literal = 0;

    if (rule == NULL)
        return 0;
    for (const char *character = rule->words[PATTERN]; *character != '\0'; character++)
        literal += *character != '*';
    return (aj_destination_specificity(&rule->destination) * (MAX_PATTERN + 1) + literal) * 2 +
           (*rule->words[METHOD] != '*');
}

static const AjRule *find_winner(const GPtrArray *rules, const char *method, const char *host,
                                 guint16 port, const char *path, int reading)
{
    g_autofree char *folded = fold(path, reading);
    const AjRule *winner = NULL;

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if ((*rule->words[METHOD] == '*' || strcmp(rule->words[METHOD], method) == 0) &&
            aj_destination_has_server(&rule->destination, host, port) &&
            matches(rule->words[reading], folded) &&
            aj_rule_beats(rule, specificity(rule), winner, specificity(winner)))
            winner = rule;
    }
    return winner;
}

gboolean aj_http_concerns(const AjPolicy *policy, const char *host, guint16 port)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_HTTP];

    for (guint i = 0; i < rules->len; i++)
        if (aj_destination_has_server(&((const AjRule *)rules->pdata[i])->destination, host, port))
            return TRUE;
    return FALSE;
}

const AjRule *aj_http_judge(const AjPolicy *policy, const char *method, const char *host,
                            guint16 port, const char *path)
{
    const AjRule *strictest = NULL;

    for (int reading = PATTERN; reading <= PATTERN_WITH_ESCAPES; reading++) {
        const AjRule *rule =
            find_winner(policy->rules[AJ_SECTION_HTTP], method, host, port, path, reading);
        const AjRule *answer =
            find_winner(policy->answers[AJ_SECTION_HTTP], method, host, port, path, reading);

        if (rule != NULL && rule->verdict == AJ_VERDICT_ASK && answer != NULL &&
            specificity(answer) >= specificity(rule))
            rule = answer;
        if (strictest == NULL || (rule != NULL && rule->verdict < strictest->verdict))
            strictest = rule;
    }
    return strictest;
}

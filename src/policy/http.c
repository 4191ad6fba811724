#include "policy/http.h"

#include "common/error.h"
#include "common/text.h"
#include "policy/line.h"

#define MUTATION "MUTATION"
#define CREDENTIAL "CREDENTIAL"
#define UNREADABLE "(unreadable)"

enum {
    METHOD,
    /* Two readings of a path: an escaped slash may or may not end a segment. */
    PATTERN,
    PATTERN_WITH_ESCAPES,
    NAME, /* a mutation's name or a credential's fingerprint; NULL in a rule for whole requests */
    WORD_COUNT,
    MAX_PATTERN = 512,
    MAX_NAME = 128,
};

typedef struct {
    const char *method;
    const char *name; /* in lower case; NULL to judge the request itself */
    const char *host;
    guint16 port;
    const char *path;
} Request;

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

/* Cuts the last word off `text`. */
static char *take_name(char *text, const char *method, GError **error)
{
    char *name = text + strlen(text);

    while (name > text && !g_ascii_isspace(name[-1]))
        name--;
    if (name == text || *name == '\0' || strlen(name) > MAX_NAME ||
        (name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_*")] != '\0' &&
         strcmp(name, UNREADABLE) != 0)) {
        aj_fail(error, strcmp(method, MUTATION) == 0
                           ? "a mutation's rule has a host and a path, and then one name; write it "
                             "as in MUTATION api.example.org/graphql delete*"
                           : "a credential's rule has a host, and then a fingerprint or *; write "
                             "it as in CREDENTIAL api.example.org *");
        return NULL;
    }
    name[-1] = '\0';
    g_strchomp(text);
    return name;
}

gboolean aj_http_read_subject(const char *text, AjRule *rule, GError **error)
{
    const char *rest;
    g_autofree char *first = aj_line_first_word(text, &rest);
    g_autofree char *method = g_ascii_strup(first, -1);
    g_autofree char *url = aj_line_unquote(rest);
    const char *name = NULL;

    if ((strcmp(method, MUTATION) == 0 || strcmp(method, CREDENTIAL) == 0) &&
        (name = take_name(url, method, error)) == NULL)
        return FALSE;

    const char *authority = g_str_has_prefix(url, "https://") ? url + strlen("https://") : url;
    const char *slash = strchr(authority, '/');
    const char *path = slash != NULL ? slash : "/**";
    g_autofree char *host = g_strndup(authority, strcspn(authority, "/"));

    if (*host == '\0' || *method == '\0' ||
        (strcmp(method, "*") != 0 && method[strspn(method, G_CSET_A_2_Z "-")] != '\0'))
        return aj_fail(error, "an HTTP rule has one method or *, and then a host and a path; write "
                              "it as in DELETE api.example.org/**");
    if (strcmp(method, CREDENTIAL) == 0 && strcmp(path, "/**") != 0)
        return aj_fail(error, "a credential's rule is about a whole host; leave out the path");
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
    rule->subject = g_strconcat(method, " ", spelt, path, name != NULL ? " " : NULL, name, NULL);
    rule->words = g_new0(char *, WORD_COUNT + 1);
    rule->words[METHOD] = g_steal_pointer(&method);
    rule->words[PATTERN] = fold(path, PATTERN);
    rule->words[PATTERN_WITH_ESCAPES] = fold(path, PATTERN_WITH_ESCAPES);
    rule->words[NAME] = name != NULL ? g_ascii_strdown(name, -1) : NULL;
    return TRUE;
}

/* The jail chooses the path, so matching must take linear time for each pattern character. */
gboolean aj_http_path_matches(const char *pattern, const char *path)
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

gboolean aj_http_path_resembles(const char *known, const char *path)
{
    g_autofree char *wanted = fold(known, PATTERN);
    g_autofree char *folded = fold(path, PATTERN);

    return g_str_has_prefix(folded, wanted) &&
           aj_text_matches("([. ][^/]*)?/*", folded + strlen(wanted));
}

static guint count_literal(const char *pattern)
{
    guint count = 0;

    for (; *pattern != '\0'; pattern++)
        count += *pattern != '*';
    return count;
}

/* The host counts most, then the literal characters of the path, then the method or the name. */
static guint specificity(const AjRule *rule)
{
    if (rule == NULL)
        return 0;

    guint place = aj_destination_specificity(&rule->destination) * (MAX_PATTERN + 1) +
                  count_literal(rule->words[PATTERN]);
    return place * (MAX_NAME + 1) + (rule->words[NAME] != NULL ? count_literal(rule->words[NAME])
                                                               : *rule->words[METHOD] != '*');
}

static gboolean has_action(const AjRule *rule, const Request *request)
{
    const char *name = rule->words[NAME];

    if (name == NULL || request->name == NULL)
        return name == request->name &&
               (*rule->words[METHOD] == '*' || strcmp(rule->words[METHOD], request->method) == 0);
    if (strcmp(rule->words[METHOD], request->method) != 0)
        return FALSE;
    /* What cannot be read may hold any mutation, so no wildcard may allow it. */
    return strcmp(request->name, UNREADABLE) == 0 ? strcmp(name, UNREADABLE) == 0
                                                  : aj_http_path_matches(name, request->name);
}

static const AjRule *find_winner(const GPtrArray *rules, const Request *request, int reading)
{
    g_autofree char *folded = fold(request->path, reading);
    const AjRule *winner = NULL;

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (has_action(rule, request) &&
            aj_destination_has_server(&rule->destination, request->host, request->port) &&
            aj_http_path_matches(rule->words[reading], folded) &&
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

static const AjRule *judge(const AjPolicy *policy, const Request *request)
{
    const AjRule *strictest = NULL;

    for (int reading = PATTERN; reading <= PATTERN_WITH_ESCAPES; reading++) {
        const AjRule *rule = find_winner(policy->rules[AJ_SECTION_HTTP], request, reading);
        const AjRule *answer = find_winner(policy->answers[AJ_SECTION_HTTP], request, reading);

        if (rule != NULL && rule->verdict == AJ_VERDICT_ASK && answer != NULL &&
            specificity(answer) >= specificity(rule))
            rule = answer;
        if (strictest == NULL || (rule != NULL && rule->verdict < strictest->verdict))
            strictest = rule;
    }
    return strictest;
}

const AjRule *aj_http_judge(const AjPolicy *policy, const char *method, const char *host,
                            guint16 port, const char *path)
{
    return judge(policy, &(Request){ method, NULL, host, port, path });
}

gboolean aj_http_is_graphql(const AjPolicy *policy, const char *host, guint16 port,
                            const char *path)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_HTTP];

    for (int reading = PATTERN; reading <= PATTERN_WITH_ESCAPES; reading++) {
        g_autofree char *folded = fold(path, reading);

        for (guint i = 0; i < rules->len; i++) {
            const AjRule *rule = rules->pdata[i];

            if (strcmp(rule->words[METHOD], MUTATION) == 0 &&
                aj_destination_has_server(&rule->destination, host, port) &&
                aj_http_path_matches(rule->words[reading], folded))
                return TRUE;
        }
    }
    return FALSE;
}

const AjRule *aj_http_judge_mutation(const AjPolicy *policy, const char *name, const char *host,
                                     guint16 port, const char *path)
{
    g_autofree char *folded = g_ascii_strdown(name, -1);

    return judge(policy, &(Request){ MUTATION, folded, host, port, path });
}

const AjRule *aj_http_judge_credential(const AjPolicy *policy, const char *fingerprint,
                                       const char *host, guint16 port)
{
    Request request = { CREDENTIAL, fingerprint, host, port, "/" };
    const AjRule *rule = judge(policy, &request);

    return rule != NULL ? rule : find_winner(policy->answers[AJ_SECTION_HTTP], &request, PATTERN);
}

char *aj_http_credential_subject(const char *fingerprint, const char *host, guint16 port)
{
    g_autofree char *server = aj_destination_format(&(AjDestination){
        AJ_HOST_NAME, (char *)host, .port = port == 443 || port == 80 ? AJ_PORT_WEB : port });

    return g_strdup_printf(CREDENTIAL " %s/** %s", server, fingerprint);
}

#include "policy/link.h"

#include "common/error.h"
#include "common/hostname.h"
#include "protocol/parse_client.h"

/* Returns the host in canonical form, or NULL if a browser might read it as another host. */
static char *normalize_host(const char *host)
{
    gboolean is_v6 = *host == '[' && g_str_has_suffix(host, "]");
    g_autofree char *text = is_v6 ? g_strndup(host + 1, strlen(host) - 2) : g_strdup(host);
    AjAddress address;

    if (is_v6 != (strchr(host, ':') != NULL) || !aj_address_parse(text, &address))
        return aj_hostname_normalize(host, strlen(host));

    g_autofree char *spelled = aj_address_format(&address);
    return g_strdup_printf(aj_address_is_v4(&address) ? "%s" : "[%s]", spelled);
}

/* `text` is empty, for port 0, or `prefix` and a number. */
static gboolean read_port(const char *text, const char *prefix, guint64 *port)
{
    *port = 0;
    return *text == '\0' ||
           (g_str_has_prefix(text, prefix) &&
            g_ascii_string_to_unsigned(text + strlen(prefix), 10, 1, G_MAXUINT16, port, NULL));
}

static gboolean link_init(AjBrowserLink *link, const char *spelled_host, const char *port_suffix,
                          guint16 callback)
{
    static const char *const loopback[] = { "localhost", "127.0.0.1", "[::1]", NULL };
    g_autofree char *host = normalize_host(spelled_host);
    guint64 port;

    if (host == NULL || !read_port(port_suffix, ":", &port))
        return FALSE;

    gboolean is_local = g_strv_contains(loopback, host);
    gboolean is_usual = port == 0 || port == 80 || port == 443;

    link->site = is_usual ? g_strconcat("browser ", host, NULL)
                          : g_strdup_printf("browser %s:%u", host, (guint)port);
    link->loopback_port = is_local ? (is_usual ? 0 : port) : callback;
    link->subject = is_local || callback == 0
                        ? g_strdup(link->site)
                        : g_strdup_printf("%s localhost:%u", link->site, callback);
    return TRUE;
}

/* Even a subverted helper must not get one site judged and another opened. */
static gboolean starts_with_origin(const char *url, char **parts)
{
    g_autofree char *origin = g_strconcat(parts[0], "://", parts[1], parts[2], NULL);

    return (g_ascii_strcasecmp(parts[0], "http") == 0 ||
            g_ascii_strcasecmp(parts[0], "https") == 0) &&
           g_str_has_prefix(url, origin) && strchr("/?#", url[strlen(origin)]) != NULL;
}

gboolean aj_browser_link_parse(const char *url, AjBrowserLink *link, GError **error)
{
    guint64 callback = 0;

    *link = (AjBrowserLink){ 0 };
    aj_parse_check(NULL);

    g_auto(GStrv) parts = aj_parse(AJ_PARSE_URL, url, strlen(url), NULL);
    if (parts != NULL && (g_strv_length(parts) != 4 || !starts_with_origin(url, parts) ||
                          !read_port(parts[3], "", &callback)))
        aj_parse_reject();
    if (!aj_parse_check(error))
        return FALSE;
    return (parts != NULL && link_init(link, parts[1], parts[2], callback)) ||
           aj_fail(error, "only a plain http or https URL is opened on the host; for anything "
                          "else, ask the user");
}

gboolean aj_browser_link_is_subject(const char *words)
{
    const char *callback_word = strchrnul(words, ' ');
    g_autofree char *site = g_strndup(words, callback_word - words);
    const char *bracket = strchr(site, ']');
    const char *port_suffix = strchrnul(bracket != NULL ? bracket : site, ':');
    g_autofree char *host = g_strndup(site, port_suffix - site);
    g_auto(AjBrowserLink) link = { 0 };
    guint64 callback;

    return read_port(callback_word, " localhost:", &callback) &&
           link_init(&link, host, port_suffix, callback) &&
           strcmp(link.subject + strlen("browser "), words) == 0;
}

void aj_browser_link_clear(AjBrowserLink *link)
{
    g_clear_pointer(&link->subject, g_free);
    g_clear_pointer(&link->site, g_free);
}

static const AjRule *find(const GPtrArray *rules, const AjBrowserLink *link)
{
    const AjRule *best = NULL;

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if ((strcmp(rule->subject, link->subject) == 0 || strcmp(rule->subject, "browser") == 0 ||
             (strcmp(rule->subject, link->site) == 0 && rule->verdict != AJ_VERDICT_ALLOW)) &&
            (best == NULL || strlen(rule->subject) > strlen(best->subject)))
            best = rule;
    }
    return best;
}

const AjRule *aj_browser_link_judge(const AjPolicy *policy, const AjBrowserLink *link)
{
    const AjRule *rule = find(policy->rules[AJ_SECTION_SERVICES], link);
    const AjRule *answer = find(policy->answers[AJ_SECTION_SERVICES], link);

    return rule->verdict == AJ_VERDICT_ASK && answer != NULL &&
                   strlen(answer->subject) >= strlen(rule->subject)
               ? answer
               : rule;
}

#include "policy/ports.h"

#include "common/error.h"

gboolean aj_port_rule_read(const char *text, AjRule *rule, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(text, ":", 2);
    gboolean names_host = strchr(text, ':') != NULL;
    gboolean publishes = rule->verdict == AJ_VERDICT_PUBLISH;
    gint64 host;

    if (strcmp(text, "*") == 0) {
        rule->subject = g_strdup(text);
        return !publishes || aj_fail(error, "not every port can be published; name each port, or "
                                            "under [ports], write * = ask");
    }
    if (parts[0] == NULL ||
        !g_ascii_string_to_signed(g_strstrip(parts[0]), 10, 0, G_MAXUINT16, &host, NULL) ||
        !g_ascii_string_to_signed(g_strstrip(parts[names_host]), 10, 1, G_MAXUINT16, &rule->number,
                                  NULL))
        return aj_fail(error,
                       "'%.80s' is not a port; write PORT or HOST_PORT:JAIL_PORT, from 1 to 65535",
                       text);
    if (names_host && !publishes)
        return aj_fail(error, "only publish takes a port of the host; write %d = %s",
                       (int)rule->number, aj_verdict_name(rule->verdict));

    rule->destination.port = publishes ? (int)host : 0;
    rule->subject = names_host ? g_strdup_printf("%d:%d", (int)host, (int)rule->number)
                               : g_strdup_printf("%d", (int)host);
    return TRUE;
}

gboolean aj_port_rule_may_move(const AjRule *rule)
{
    return rule->destination.port == 0 || strchr(rule->subject, ':') == NULL;
}

static const AjRule *find_among(const GPtrArray *rules, guint16 port)
{
    const AjRule *for_all = NULL;

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (rule->number == port)
            return rule;
        if (rule->number == 0)
            for_all = rule;
    }
    return for_all;
}

const AjRule *aj_port_rule_find(const AjPolicy *policy, guint16 port)
{
    const AjRule *rule = find_among(policy->rules[AJ_SECTION_PORTS], port);
    const AjRule *answer = find_among(policy->answers[AJ_SECTION_PORTS], port);

    return rule != NULL && rule->verdict == AJ_VERDICT_ASK && answer != NULL ? answer : rule;
}

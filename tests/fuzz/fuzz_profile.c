/*
 * A profile. After it may come a URL from the jail, a value of NO_PROXY, and the section, subject
 * and value of a requested rule.
 */
#include "fuzz.h"
#include "policy/change.h"
#include "policy/commands.h"
#include "policy/describe.h"
#include "policy/http.h"
#include "policy/kept.h"
#include "policy/link.h"
#include "policy/network.h"
#include "policy/no_proxy.h"
#include "policy/reader.h"
#include "policy/secrets.h"
#include "protocol/parse_client.h"

static char *environment[] = {
    "TOOLS=/opt/tools", "EMPTY=", "STARRY=/a*b", "API_URL=https://api.example/v1", NULL,
};

static const AjContext context = {
    .home = "/home/ada",
    .project = "/home/ada/shop",
    .directory = "/home/ada/shop/web",
    .config_home = "/home/ada/.config/agentjail",
    .environment = environment,
    .uid = 1234,
};

static const AjEndpoint server = { AJ_IPV4(192, 0, 2, 1), 443 };

static void check_spelling(const AjRule *rule)
{
    g_auto(AjDestination) destination = { 0 };

    require(aj_destination_parse(rule->subject, FALSE, &destination, NULL));

    g_autofree char *again = aj_destination_format(&destination);
    require(strcmp(again, rule->subject) == 0);
}

/* An answer that is remembered must come back as it was given, and alone. */
static void check_remembering(const AjRule *rule)
{
    AjKeptFile file = { "answers", AJ_LAYER_ANSWERS, &context };
    g_autoptr(GString) text = aj_kept_add(&file, NULL, rule, NULL);
    g_autoptr(GPtrArray) read = text ? aj_kept_parse(&file, text, NULL) : NULL;

    if (text == NULL)
        return;
    require(read != NULL && read->len == 1);

    const AjRule *again = read->pdata[0];
    require(strcmp(again->subject, rule->subject) == 0 && again->verdict == rule->verdict);
}

static void check_rule(const AjRule *rule)
{
    g_free(aj_rule_describe(rule));
    if (rule->section == AJ_SECTION_FILESYSTEM)
        require(*rule->subject == '/');
    if (rule->section == AJ_SECTION_NETWORK)
        check_spelling(rule);
    if (rule->section != AJ_SECTION_SYSCALLS &&
        (rule->verdict == AJ_VERDICT_ALLOW || rule->verdict == AJ_VERDICT_DENY))
        check_remembering(rule);
}

static void read_profile(AjBytes bytes, AjPolicy *policy)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) rules = aj_read_profile((const char *)bytes.data, bytes.length, "mine",
                                                 AJ_LAYER_PROFILES, &context, &error);

    require((rules == NULL) == (error != NULL));
    if (rules == NULL) {
        require(g_str_has_prefix(error->message, "mine:"));
        return;
    }

    g_autoptr(GString) text = string_of(bytes);
    g_autoptr(GPtrArray) sentences = g_ptr_array_new_with_free_func(g_free);
    /* Each include loads built-in profiles, and would take most of the time. */
    if (text->len < 64 || strstr(text->str, "include") == NULL)
        aj_describe_source(&(AjSource){ "mine", NULL, text }, &context, sentences);

    while (rules->len > 0) {
        AjRule *rule = g_ptr_array_steal_index_fast(rules, 0);

        g_ptr_array_add(policy->rules[rule->section], rule);
        g_ptr_array_add(policy->owned, rule);
        check_rule(rule);
    }
}

/* The matchers must cope with every rule that the reader lets through. */
static void judge(const AjPolicy *policy, const char *url)
{
    g_auto(AjBrowserLink) link = { 0 };

    aj_network_judge_name(policy, "api.example.org", 443);
    aj_network_judge_lookup(policy, "api.example.org");
    aj_network_judge_address(policy, &server, FALSE, NULL);
    aj_http_judge(policy, "GET", "api.example.org", 443, "/repos/ada/shop");
    aj_commands_judge(policy, "git", (char *[]){ "-C", "web", "push", "--force", "-u", NULL });
    if (aj_browser_link_parse(url, &link, NULL))
        aj_browser_link_judge(policy, &link);
}

/* The question shows one reading of a request and the grant makes another, so they must agree. */
static void check_request(AjBytes *input)
{
    g_autofree char *name = take_text(input);
    g_autofree char *subject = take_text(input);
    g_autofree char *value = take_text(input);
    g_auto(GStrv) parts =
        aj_parse(AJ_PARSE_GRANT, subject, strlen(subject), (const char *[]){ name, value, NULL });
    AjSection section;

    if (parts == NULL || !aj_section_parse(name, &section, NULL) || strchr(parts[0], '$') != NULL ||
        strchr(parts[1], '$') != NULL)
        return;

    g_autoptr(AjRule) shown = aj_read_grant(section, parts[0], parts[1], &context, NULL);
    if (shown == NULL || aj_secret_is_command(shown))
        return;

    g_autofree char *spelt = aj_rule_format_value(shown);
    g_autoptr(AjRule) granted = aj_read_grant(section, shown->subject, spelt, &context, NULL);
    require(granted != NULL && aj_rule_equal(shown, granted));
}

void fuzz(AjBytes input)
{
    static const char base[] = "[services]\nbrowser = ask";
    g_autoptr(AjPolicy) policy = aj_policy_new(&context);
    AjBytes profile = take_part(&input);
    g_autofree char *url = take_text(&input);
    g_autofree char *no_proxy = take_text(&input);

    /* As in base, which the matchers count on. */
    read_profile((AjBytes){ (const guint8 *)base, strlen(base), FALSE }, policy);
    read_profile(profile, policy);
    judge(policy, url);
    aj_no_proxy_matches(no_proxy, "api.example.org", &server);
    aj_no_proxy_matches(no_proxy, NULL, &server);
    check_request(&input);
}

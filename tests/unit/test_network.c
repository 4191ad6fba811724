/* Verdicts only: nothing here opens a socket. */
#include "support.h"

#include "policy/network.h"

static AjPolicy *load_network(const char *profile, const char *config, const char *options)
{
    g_autofree char *first = g_strconcat("[network]\n", profile, NULL);
    g_autofree char *second = g_strconcat("[network]\n", config, NULL);
    g_autofree char *third = g_strconcat("[network]\n", options, NULL);

    return load_policy(first, second, third);
}

static const char *judge_name(const AjPolicy *policy, const char *name, guint16 port)
{
    return aj_verdict_name(aj_network_judge_name(policy, name, port).verdict);
}

/* `name` is what resolved to the address, or NULL where the jail dialled the address itself. */
static AjDecision decide_address(const AjPolicy *policy, const char *name, const char *address,
                                 gboolean own)
{
    AjEndpoint endpoint = { address_of(address), 443 };
    const AjRule *name_rule = name == NULL ? NULL : aj_network_judge_name(policy, name, 443).rule;

    return aj_network_judge_address(policy, &endpoint, own, name_rule);
}

static void expect_address(const AjPolicy *policy, const char *name, const char *address,
                           const char *verdict)
{
    g_autofree char *label = g_strdup_printf("%s as %s", address, name != NULL ? name : "itself");

    expect_text(label, aj_verdict_name(decide_address(policy, name, address, FALSE).verdict),
                verdict);
}

TEST(an_empty_list_allows_nothing)
{
    g_autoptr(AjPolicy) policy = load_network("", "", "");

    assert_string_equal(judge_name(policy, "a.example", 443), "ask");
    assert_string_equal(judge_name(policy, "a.example", 80), "ask");
    assert_string_equal(judge_name(policy, "a.example", 22), "deny");
    expect_address(policy, NULL, "192.0.2.1", "ask");
    expect_address(policy, NULL, "10.0.0.1", "deny");
    assert_int_equal(aj_network_judge_localhost(policy, 80).verdict, AJ_VERDICT_DENY);
}

TEST(a_name_matches_only_at_a_label)
{
    static const char *const cases[][2] = {
        { "shop.example", "allow" },    { "a.shop.example", "deny" },
        { "myshop.example", "deny" },   { "shop.example.test", "deny" },
        { "shop.examples", "deny" },    { "a.cdn.example", "allow" },
        { "a.b.cdn.example", "allow" }, { "cdn.example", "deny" },
        { "mycdn.example", "deny" },    { "a.cdn.example.test", "deny" },
    };
    g_autoptr(AjPolicy) policy =
        load_network("* = deny\nshop.example = allow\n*.cdn.example = allow", "", "");

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        expect_text(cases[i][0], judge_name(policy, cases[i][0], 443), cases[i][1]);
}

TEST(a_lookup_gets_the_most_that_any_port_would)
{
    g_autoptr(AjPolicy) policy =
        load_network("* = deny\nssh.example:22 = allow\nany.example:* = ask\n"
                     "any.example = deny\ncut.example:22 = allow",
                     "", "cut.example:* = deny");

    assert_int_equal(aj_network_judge_lookup(policy, "ssh.example").verdict, AJ_VERDICT_ALLOW);
    assert_int_equal(aj_network_judge_lookup(policy, "any.example").verdict, AJ_VERDICT_ASK);
    assert_int_equal(aj_network_judge_lookup(policy, "cut.example").verdict, AJ_VERDICT_DENY);
    assert_int_equal(aj_network_judge_lookup(policy, "other.example").verdict, AJ_VERDICT_DENY);
}

/* The model: each target lists the hosts that cover it, the most specific first. */
static const struct {
    const char *target;
    const char *covering[5];
} targets[] = {
    { "a.b.example", { "a.b.example", "*.b.example", "*.example", "*" } },
    { "c.b.example", { "*.b.example", "*.example", "*" } },
    { "b.example", { "b.example", "*.example", "*" } },
    { "other.test", { "*" } },
    { "192.0.2.1", { "192.0.2.1", "192.0.2.0/25", "192.0.2.0/24", "*" } },
    { "192.0.2.128", { "192.0.2.0/24", "*" } },
    { "2001:db8::1", { "[2001:db8::]/32", "*" } },
};

enum {
    DENY,
    ASK,
    ALLOW
};
enum {
    BASE,
    PROFILE,
    CONFIG,
    OPTIONS,
    LAYERS
};

static const char *const verdicts[] = { [DENY] = "deny", [ASK] = "ask", [ALLOW] = "allow" };

typedef struct {
    const char *host;
    const char *port;
    int verdict;
    int layer;
} ModelRule;

static gboolean model_has_port(const ModelRule *rule, guint16 port)
{
    if (*rule->port == '\0')
        return port == 443 || port == 80;
    return rule->port[1] == '*' || g_ascii_strtoull(rule->port + 1, NULL, 10) == port;
}

static const char *model_verdict(const ModelRule *rules, gsize count, const char *const *covering,
                                 guint16 port)
{
    int verdict = DENY;
    int best = G_MAXINT;

    for (int distance = 0; covering[distance] != NULL; distance++) {
        for (const ModelRule *rule = rules; rule < rules + count; rule++) {
            if (strcmp(rule->host, covering[distance]) != 0 || !model_has_port(rule, port))
                continue;
            if (rule->layer == OPTIONS && rule->verdict == DENY)
                return verdicts[DENY];

            /* One decimal digit for each step of the precedence; the least wins. */
            int rank = distance * 1000 + (strcmp(rule->port, ":*") == 0) * 100 +
                       (OPTIONS - rule->layer) * 10 + rule->verdict;
            if (rank < best) {
                best = rank;
                verdict = rule->verdict;
            }
        }
    }
    return verdicts[verdict];
}

static ModelRule random_rule(GRand *random)
{
    static const char *const ports[] = { "", ":443", ":22", ":*" };
    const char *const *hosts = PICK(random, targets).covering;
    ModelRule rule;

    rule.host = hosts[g_rand_int_range(random, 0, (gint32)g_strv_length((char **)hosts))];
    rule.port = PICK(random, ports);
    rule.verdict = g_rand_int_range(random, DENY, ALLOW + 1);
    rule.layer = g_rand_int_range(random, PROFILE, LAYERS);
    return rule;
}

static void compare_with_model(const AjPolicy *policy, const ModelRule *rules, gsize count,
                               int round)
{
    static const guint16 ports[] = { 443, 80, 22, 8080 };

    for (gsize i = 0; i < G_N_ELEMENTS(targets); i++) {
        for (gsize j = 0; j < G_N_ELEMENTS(ports); j++) {
            AjEndpoint endpoint = { .port = ports[j] };
            AjDecision decision = aj_address_parse(targets[i].target, &endpoint.address)
                                      ? aj_network_judge_address(policy, &endpoint, FALSE, NULL)
                                      : aj_network_judge_name(policy, targets[i].target, ports[j]);
            g_autofree char *label =
                g_strdup_printf("round %d, %s port %u", round, targets[i].target, ports[j]);

            expect_text(label, aj_verdict_name(decision.verdict),
                        model_verdict(rules, count, targets[i].covering, ports[j]));
        }
    }
}

TEST(random_layers_agree_with_the_model)
{
    g_autoptr(GRand) random = seeded_random();

    for (int round = 0; round < 300; round++) {
        ModelRule rules[16] = { { "*", "", ASK, BASE } };
        char texts[LAYERS][1024] = { "" };
        gsize count = 1;

        for (gsize tries = 1; tries < G_N_ELEMENTS(rules); tries++) {
            ModelRule rule = random_rule(random);
            g_autofree char *start = g_strconcat("\n", rule.host, rule.port, " = ", NULL);

            /* One file cannot give a subject two verdicts. */
            if (strstr(texts[rule.layer], start) != NULL)
                continue;
            g_strlcat(texts[rule.layer], start, sizeof texts[0]);
            g_strlcat(texts[rule.layer], verdicts[rule.verdict], sizeof texts[0]);
            rules[count++] = rule;
        }

        g_autoptr(AjPolicy) policy = load_network(texts[PROFILE], texts[CONFIG], texts[OPTIONS]);
        compare_with_model(policy, rules, count, round);
    }
}

/* An IPv6 address as it is, or an IPv4 one with each IPv6 address that leads to it. */
static GStrv spell(const char *text)
{
    AjAddress address = address_of(text);
    guint high = address.bytes[12] << 8 | address.bytes[13];
    guint low = address.bytes[14] << 8 | address.bytes[15];
    g_autoptr(GString) all = g_string_new(text);

    if (aj_address_is_v4(&address)) {
        g_string_append_printf(all, " ::ffff:%s ::FFFF:%X:%X 64:ff9b::%s", text, high, low, text);
        g_string_append_printf(all, " 2002:%x:%x::1", high, low);
        g_string_append_printf(all, " 2001:0:c000:201::%x:%x", high ^ 0xffff, low ^ 0xffff);
    }
    return g_strsplit(all->str, " ", -1);
}

static void expect_class(const char *const *addresses, gsize count, AjAddressClass class)
{
    g_autoptr(AjPolicy) policy = load_network("* = allow\ncorp.example = allow private", "", "");
    const char *plain = class == AJ_ADDRESS_PUBLIC ? "allow" : "deny";

    for (gsize i = 0; i < count; i++) {
        g_auto(GStrv) spellings = spell(addresses[i]);

        for (char **each = spellings; *each != NULL; each++) {
            expect_address(policy, NULL, *each, plain);
            expect_address(policy, "shop.example", *each, plain);
            expect_address(policy, "corp.example", *each,
                           class == AJ_ADDRESS_LINK_LOCAL ? "deny" : "allow");
            assert_int_equal(decide_address(policy, "shop.example", *each, FALSE).guarded, class);
        }
    }
}

TEST(private_addresses_need_their_own_grant_in_every_spelling)
{
    static const char *const addresses[] = {
        "0.0.0.0",
        "10.0.0.0",
        "10.255.255.255",
        "100.64.0.0",
        "100.127.255.255",
        "127.0.0.1",
        "127.255.255.255",
        "172.16.0.0",
        "172.31.255.255",
        "192.168.0.0",
        "192.168.255.255",
        "198.18.0.0",
        "198.19.255.255",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "fc00::1",
        "fdff::1",
        "fec0::1",
        "ff02::1",
        "::10.0.0.1",
        "::ffff:0:10.0.0.1",
        "64:ff9b:1::10.0.0.1",
    };

    expect_class(addresses, G_N_ELEMENTS(addresses), AJ_ADDRESS_PRIVATE);
}

TEST(their_neighbours_and_the_documentation_ranges_are_public)
{
    static const char *const addresses[] = {
        "9.255.255.255",   "11.0.0.0",        "100.63.255.255", "100.128.0.0",    "126.255.255.255",
        "128.0.0.0",       "169.253.255.255", "169.255.0.0",    "172.15.255.255", "172.32.0.0",
        "192.167.255.255", "192.169.0.0",     "198.17.255.255", "198.20.0.0",     "223.255.255.255",
        "192.0.2.1",       "198.51.100.1",    "203.0.113.1",    "2001:db8::1",
    };

    expect_class(addresses, G_N_ELEMENTS(addresses), AJ_ADDRESS_PUBLIC);
}

TEST(no_name_leads_to_link_local_or_metadata_addresses)
{
    static const char *const addresses[] = {
        "169.254.0.0",       "169.254.169.254",
        "169.254.255.255",   "100.100.100.200",
        "168.63.129.16",     "fe80::1",
        "febf::1",           "fd00:ec2::254",
        "::169.254.169.254", "64:ff9b:1::169.254.169.254",
    };

    expect_class(addresses, G_N_ELEMENTS(addresses), AJ_ADDRESS_LINK_LOCAL);
}

TEST(a_range_opens_private_addresses_but_link_local_needs_the_exact_one)
{
    g_autoptr(AjPolicy) policy =
        load_network("shop.example = allow\n10.0.0.0/8 = allow\n10.9.0.0/16 = ask\n"
                     "169.254.0.0/16 = allow private\n169.254.1.1 = allow\nfe80::/10 = allow",
                     "", "");

    expect_address(policy, NULL, "10.0.0.1", "allow");
    expect_address(policy, "shop.example", "10.0.0.1", "allow");
    expect_address(policy, "shop.example", "10.9.0.1", "ask");
    expect_address(policy, "shop.example", "192.168.0.1", "deny");
    expect_address(policy, NULL, "169.254.1.1", "allow");
    expect_address(policy, NULL, "169.254.1.2", "deny");
    expect_address(policy, NULL, "fe80::1", "deny");
}

TEST(the_machines_own_public_address_is_private)
{
    g_autoptr(AjPolicy) policy = load_network("* = allow\ncorp.example = allow private", "", "");

    assert_int_equal(decide_address(policy, NULL, "192.0.2.1", TRUE).verdict, AJ_VERDICT_DENY);
    assert_int_equal(decide_address(policy, "shop.example", "192.0.2.1", TRUE).verdict,
                     AJ_VERDICT_DENY);
    assert_int_equal(decide_address(policy, "corp.example", "192.0.2.1", TRUE).verdict,
                     AJ_VERDICT_ALLOW);
}

TEST(a_denied_address_stays_denied_under_any_name_and_spelling)
{
    g_autoptr(AjPolicy) policy =
        load_network("192.0.2.0/24:* = deny", "::/0 = allow", "shop.example = allow private");
    g_auto(GStrv) spellings = spell("192.0.2.7");

    for (char **each = spellings; *each != NULL; each++) {
        expect_address(policy, NULL, *each, "deny");
        expect_address(policy, "shop.example", *each, "deny");
    }
    expect_address(policy, "shop.example", "198.51.100.7", "allow");
}

TEST(denying_all_other_hosts_leaves_an_allowed_name_its_address)
{
    g_autoptr(AjPolicy) policy = load_network("* = deny\nshop.example = allow", "", "");

    expect_address(policy, "shop.example", "192.0.2.1", "allow");
    expect_address(policy, NULL, "192.0.2.1", "deny");
}

TEST(only_a_localhost_rule_opens_a_port_of_the_host)
{
    static const char *const cases[][3] = {
        /* profile, options, open ports */
        { "*:* = allow private\n127.0.0.0/8:* = allow", "", "" },
        { "localhost:5432 = allow\n[::1]:6379 = ask\n127.0.0.1:22 = deny", "", " 5432 6379" },
        { "localhost = allow\nlocalhost:80 = allow", "", " 80 443" },
        { "localhost = allow\nlocalhost:80 = deny", "", " 443" },
        { "localhost:5432 = allow\n*:* = deny", "", " 5432" },
        { "localhost:5432 = allow", "*:* = deny", "" },
        { "localhost:5432 = allow", "127.0.0.0/8:* = deny", "" },
        { "localhost:5432 = allow\nlocalhost:6379 = allow", "127.0.0.1:5432 = deny", " 6379" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(AjPolicy) policy = load_network(cases[i][0], "", cases[i][1]);
        g_autoptr(GString) listed = g_string_new(NULL);

        for (guint port = 1; port < 7000; port++)
            if (aj_network_names_host_port(policy, port))
                g_string_append_printf(listed, " %u", port);
        expect_text(cases[i][0], listed->str, cases[i][2]);
        assert_int_equal(aj_network_judge_localhost(policy, 22).verdict, AJ_VERDICT_DENY);
    }
}

TEST(only_an_ask_covers_every_port_of_localhost)
{
    static const char *const cases[][4] = {
        /* profile, options, the verdicts on 80 and 5432 */
        { "localhost = ask", "", "ask", "ask" },
        { "localhost = allow", "", "allow", "deny" },
        { "localhost = ask\nlocalhost:80 = allow\nlocalhost:5432 = deny", "", "allow", "deny" },
        { "localhost:80 = deny", "localhost = ask", "deny", "ask" },
        { "localhost = ask", "localhost = deny", "deny", "deny" },
        { "localhost = ask", "*:* = deny", "deny", "deny" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(AjPolicy) policy = load_network(cases[i][0], "", cases[i][1]);

        expect_text(cases[i][0], aj_verdict_name(aj_network_judge_localhost(policy, 80).verdict),
                    cases[i][2]);
        expect_text(cases[i][0], aj_verdict_name(aj_network_judge_localhost(policy, 5432).verdict),
                    cases[i][3]);
        assert_false(aj_network_names_host_port(policy, 5432));
    }
}

TEST(asking_about_localhost_does_not_lift_a_denial_of_its_address)
{
    g_autoptr(AjPolicy) policy =
        load_network("localhost = ask\n127.0.0.0/8:* = deny\na.example = allow private", "", "");

    expect_address(policy, "a.example", "127.0.0.1", "deny");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(an_empty_list_allows_nothing),
        scratch_test(a_name_matches_only_at_a_label),
        scratch_test(a_lookup_gets_the_most_that_any_port_would),
        scratch_test(random_layers_agree_with_the_model),
        scratch_test(private_addresses_need_their_own_grant_in_every_spelling),
        scratch_test(their_neighbours_and_the_documentation_ranges_are_public),
        scratch_test(no_name_leads_to_link_local_or_metadata_addresses),
        scratch_test(a_range_opens_private_addresses_but_link_local_needs_the_exact_one),
        scratch_test(the_machines_own_public_address_is_private),
        scratch_test(a_denied_address_stays_denied_under_any_name_and_spelling),
        scratch_test(denying_all_other_hosts_leaves_an_allowed_name_its_address),
        scratch_test(only_a_localhost_rule_opens_a_port_of_the_host),
        scratch_test(only_an_ask_covers_every_port_of_localhost),
        scratch_test(asking_about_localhost_does_not_lift_a_denial_of_its_address),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

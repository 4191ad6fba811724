/* The eBPF gate's tables, read by its own code, against the policy that they are made from. */
#include "support.h"

#include "host/loopback.h"
#include "net/gate/gate_rows.h"
#include "policy/network.h"

static GArray *trie;

static AjGateEntry look_up(const AjGateKey *key)
{
    const AjGateRow *best = NULL;

    for (guint i = 0; i < trie->len; i++) {
        const AjGateRow *row = &g_array_index(trie, AjGateRow, i);
        const guint8 *ours = &row->key.table;
        const guint8 *theirs = &key->table;
        guint bit = 0;

        while (bit < row->key.bits && !((ours[bit / 8] ^ theirs[bit / 8]) & 0x80 >> bit % 8))
            bit++;
        if (bit == row->key.bits && (best == NULL || bit >= best->key.bits))
            best = row;
    }
    return best == NULL ? (AjGateEntry){ 0 } : best->entry;
}

static AjVerdict decide(const AjAddress *address, guint16 port)
{
    AjGateAddress same;

    memcpy(&same, address, sizeof same);
    AjGateVerdict verdict =
        aj_gate_decide(look_up, &same, aj_address_is_v4(address), port, aj_loopback_holds(address));
    return verdict == AJ_GATE_ALLOW ? AJ_VERDICT_ALLOW
           : verdict == AJ_GATE_ASK ? AJ_VERDICT_ASK
                                    : AJ_VERDICT_DENY;
}

static const char *const hosts[] = {
    "*",          "0.0.0.0/0", "[::]/0",         "192.0.2.0/24", "192.0.2.0/25",    "192.0.2.7",
    "10.0.0.0/8", "10.1.2.3",  "169.254.0.0/16", "169.254.1.1",  "[2001:db8::]/32", "[2001:db8::7]",
    "[fd00::]/8", "a.test",    "*.test",         "*.a.test",     "localhost",       "127.0.0.0/8",
};
static const char *const ports[] = { "", ":*", ":443", ":22" };
static const guint16 dialled_ports[] = { 22, 80, 443, 8080 };

/* Each host at most once, so that no file contradicts itself. */
static char *random_section(GRand *random, const char *const *verdicts, int count)
{
    GString *text = g_string_new("[network]\n");

    for (gsize i = 0; i < G_N_ELEMENTS(hosts); i++) {
        const char *port = PICK(random, ports);

        if (strcmp(hosts[i], "localhost") == 0 && strcmp(port, ":*") == 0)
            port = "";
        if (g_rand_int_range(random, 0, 5) == 0)
            g_string_append_printf(text, "%s%s = %s\n", hosts[i], port,
                                   verdicts[g_rand_int_range(random, 0, count)]);
    }
    return g_string_free(text, FALSE);
}

static AjPolicy *random_policy(GRand *random)
{
    static const char *const verdicts[] = { "allow", "allow private", "deny", "ask", "ask" };
    g_autofree char *profile = random_section(random, verdicts, 5);
    g_autofree char *config = random_section(random, verdicts, 5);
    g_autofree char *options = random_section(random, verdicts, g_rand_int_range(random, 1, 4));
    g_autofree char *answers = random_section(random, verdicts, 3);

    context.answers_file = "answers.ini";
    make_file(context.answers_file, answers);
    return load_policy(profile, config, options);
}

static void compare_on(const AjPolicy *policy, const char *text, guint16 port)
{
    AjEndpoint endpoint = { address_of(text), port };
    AjVerdict wanted = aj_network_judge_address(policy, &endpoint, FALSE, NULL).verdict;
    AjVerdict found = decide(&endpoint.address, port);
    AjAddress inner;

    expect(aj_address_embedded_v4(&endpoint.address, &inner) ? found >= wanted : found == wanted,
           "%s port %u: %s, not %s", text, port, aj_verdict_name(found), aj_verdict_name(wanted));
}

TEST(the_kernel_gives_the_policys_verdicts)
{
    static const char *const addresses[] = {
        "192.0.2.7",        "192.0.2.8",        "192.0.2.200", "203.0.113.1", "10.1.2.3",
        "10.9.9.9",         "169.254.1.1",      "169.254.1.2", "224.0.0.1",   "2001:db8::7",
        "2001:db8::8",      "2600::1",          "fd00::1",     "fe80::1",     "64:ff9b::c000:207",
        "64:ff9b::a01:203", "2002:c000:207::1",
    };
    static const char *const names[] = { "a.test", "b.a.test", "b.test", "other.example" };
    const AjAddress made_up = AJ_IPV4(198, 18, 0, 2);
    g_autoptr(GRand) random = seeded_random();

    for (int round = 0; round < 300; round++) {
        g_autoptr(AjPolicy) policy = random_policy(random);
        const char *name = PICK(random, names);
        g_autoptr(GArray) of_name = aj_gate_rows_for_name(policy, name, &made_up);
        g_autoptr(GArray) rows = trie = aj_gate_rows_for_policy(policy);

        expect(policy->problems->len == 0, "the answers were ignored");
        g_array_append_vals(rows, of_name->data, of_name->len);
        for (gsize i = 0; i < G_N_ELEMENTS(dialled_ports); i++) {
            guint16 port = dialled_ports[i];

            expect(decide(&made_up, port) == aj_network_judge_name(policy, name, port).verdict,
                   "round %d: %s port %u", round, name, port);
            expect(decide(round % 2 == 0 ? &aj_loopback_v4 : &aj_loopback_v6, port) ==
                       aj_network_judge_localhost(policy, port).verdict,
                   "round %d: localhost port %u", round, port);
            for (gsize j = 0; j < G_N_ELEMENTS(addresses); j++)
                compare_on(policy, addresses[j], port);
        }
    }
}

TEST(a_name_with_very_many_ports_is_left_to_the_supervisor)
{
    const AjAddress made_up = AJ_IPV4(198, 18, 0, 2);
    g_autoptr(GString) profile = g_string_new("[network]\n");

    for (int port = 1000; port < 1100; port++)
        g_string_append_printf(profile, "a.test:%d = allow\n", port);

    g_autoptr(AjPolicy) policy = load_policy(profile->str, NULL, NULL);
    g_autoptr(GArray) rows = trie = aj_gate_rows_for_name(policy, "a.test", &made_up);

    assert_true(rows->len <= 10);
    assert_int_equal(decide(&made_up, 1099), AJ_VERDICT_ALLOW);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_kernel_gives_the_policys_verdicts),
        scratch_test(a_name_with_very_many_ports_is_left_to_the_supervisor),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

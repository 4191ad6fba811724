#include "support.h"

static char *respell(const char *text, GError **error)
{
    g_auto(AjDestination) destination = { 0 };

    return aj_destination_parse(text, FALSE, &destination, error)
               ? aj_destination_format(&destination)
               : NULL;
}

static const char *const spellings[][2] = {
    { "*", "*" },
    { "*:*", "*:*" },
    { "*:22", "*:22" },
    { "API.Example.", "api.example" },
    { "a.example/", "a.example" },
    { "a.example:65535", "a.example:65535" },
    { "*.Example:*", "*.example:*" },
    { "bücher.example", "xn--bcher-kva.example" },
    { "HTTPS://a.example", "a.example:443" },
    { "http://a.example/", "a.example:80" },
    { "https://a.example:8443", "a.example:8443" },
    { "ssh://git@a.example", "a.example:22" },
    { "https://a.example:pw@b.example", "b.example:443" },
    { "postgres://a.example:5432", "a.example:5432" },
    { "https://[2001:db8::1]", "[2001:db8::1]:443" },
    { "192.0.2.1:22", "192.0.2.1:22" },
    { "192.0.2.1/32", "192.0.2.1" },
    { "192.0.2.77/26:*", "192.0.2.64/26:*" },
    { "0.0.0.0/0", "0.0.0.0/0" },
    { "::ffff:192.0.2.1", "192.0.2.1" },
    { "::ffff:c000:200/120", "192.0.2.0/24" },
    { "2001:DB8:0::1", "[2001:db8::1]" },
    { "2001:db8::1/32", "[2001:db8::]/32" },
    { "[2001:db8::/32]:22", "[2001:db8::]/32:22" },
    { "::/0:*", "[::]/0:*" },
    { "LocalHost.:5432", "localhost:5432" },
    { "127.0.0.1:5432", "localhost:5432" },
    { "[::1]:5432", "localhost:5432" },
    { "http://localhost:3000", "localhost:3000" },
};

TEST(each_destination_has_one_spelling)
{
    for (gsize i = 0; i < G_N_ELEMENTS(spellings); i++) {
        for (gsize j = 0; j < 2; j++) {
            g_autoptr(GError) error = NULL;
            g_autofree char *spelled = respell(spellings[i][j], &error);

            expect_text(spellings[i][j], spelled != NULL ? spelled : error->message,
                        spellings[i][1]);
        }
    }
}

TEST(doubtful_destinations_are_errors)
{
    static const char *const cases[][2] = {
        { "", "not a host" },
        { "a b", "not a host" },
        { "a\xfc", "not a host" },
        { "a..example", "not a host" },
        { "*example", "not a host" },
        { "a.*.example", "not a host" },
        { "*.", "not a host" },
        { "a.example,b.example", "not a host" },
        { "192.0.2.256", "not a host" },
        { "fe80::1%eth0", "not a host" },
        { "a.example:", "not a port" },
        { "a.example:0", "not a port" },
        { "a.example:65536", "not a port" },
        { "a.example:80-90", "not a port" },
        { "a.example/docs", "whole host" },
        { "https://a.example/docs", "whole host" },
        { "https://a.example?q", "whole host" },
        { "https://a.example#@b.example", "whole host" },
        { "gopher://a.example", "not known" },
        { "192.0.2.0/33", "prefix length" },
        { "2001:db8::/129", "prefix length" },
        { "::ffff:192.0.2.0/24", "prefix length" },
        { "[2001:db8::1", "IPv6" },
        { "[2001:db8::1]443", "IPv6" },
        { "[a.example]", "IPv6" },
        { "3221225985", "mean 192.0.2.1" },
        { "0xc0000201", "mean 192.0.2.1" },
        { "0300.0.2.1", "mean 192.0.2.1" },
        { "192.0.513", "mean 192.0.2.1" },
        { "localhost:*", "name each port" },
        { "127.0.0.1:*", "name each port" },
        { "[::1]:*", "name each port" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;

        assert_null(respell(cases[i][0], &error));
        expect_error(cases[i][0], error, "", cases[i][1]);
    }
}

TEST(whatever_parses_survives_a_round_trip)
{
    g_autoptr(GRand) random = seeded_random();
    guint parsed = 0;

    for (int round = 0; round < 20000; round++) {
        const char *original = PICK(random, spellings)[0];
        g_autoptr(GByteArray) damaged = mutate(random, original, strlen(original));
        g_autofree char *text = g_utf8_make_valid((const char *)damaged->data, damaged->len);
        g_autofree char *once = respell(text, NULL);

        if (once == NULL)
            continue;

        g_autofree char *twice = respell(once, NULL);
        expect_text(text, twice, once);
        parsed++;
    }
    assert_true(parsed > 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_destination_has_one_spelling),
        cmocka_unit_test(doubtful_destinations_are_errors),
        cmocka_unit_test(whatever_parses_survives_a_round_trip),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

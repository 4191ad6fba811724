#include "support.h"

#include "common/text.h"

TEST(what_could_steer_a_terminal_is_spelled_out)
{
    static const char *const cases[][2] = {
        { "café 日本 🔑 <b>%s</b>", "café 日本 🔑 <b>%s</b>" },
        { "\033[2J\033]0;x\a", "\\x1b[2J\\x1b]0;x\\x07" },
        { "a\r\n\t\b\177", "a\\x0d\\x0a\\x09\\x08\\x7f" },
        { "\xc2\x9b", "\\u009b" },
        { "\u202ex\u202c", "\\u202ex\\u202c" },
        { "\u2066x\u2069", "\\u2066x\\u2069" },
        { "\u200b\u200f\u2028\u2029\ufeff", "\\u200b\\u200f\\u2028\\u2029\\ufeff" },
        { "\x9b\xff", "\\x9b\\xff" },
        { "\xc0\x9b", "\\xc0\\x9b" },
        { "\xed\xa0\x80", "\\xed\\xa0\\x80" },
        { "x\xe2\x80", "x\\xe2\\x80" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *escaped = aj_text_escape(cases[i][0]);

        expect_text(cases[i][1], escaped, cases[i][1]);
    }
}

TEST(any_bytes_become_utf8_without_controls)
{
    static const char text[] = "a\033[1mé\u202e日\u202c🔑\xc2\x85z";
    g_autoptr(GRand) random = seeded_random();
    g_autoptr(GRegex) steering = g_regex_new("[\\p{Cc}\\p{Cf}\\p{Zl}\\p{Zp}]", 0, 0, NULL);

    for (int round = 0; round < 5000; round++) {
        g_autoptr(GByteArray) bytes = mutate(random, text, sizeof text - 1);
        g_autofree char *damaged = g_strndup((const char *)bytes->data, bytes->len);
        g_autofree char *escaped = aj_text_escape(damaged);

        expect(g_utf8_validate(escaped, -1, NULL) && !g_regex_match(steering, escaped, 0, NULL),
               "round %d", round);
    }
}

TEST(shortening_counts_characters_after_escaping)
{
    static const char *const cases[][2] = { { "éééé", "éééé" },
                                            { "ééééé", "éééé..." },
                                            { "\n\n", "\\x0a..." } };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *shortened = aj_text_escape_short(cases[i][0], 4);

        expect_text(cases[i][0], shortened, cases[i][1]);
    }
}

TEST(the_nearest_word_allows_for_slips)
{
    static const char *const words[] = { "read", "write", "hide", "protect", NULL };
    static const char *const cases[][2] = {
        { "wirte", "write" },
        { "HIDE", "hide" },
        { "hid", "hide" },
        { "pro", "protect" },
        { "writeable-by-everyone-and-longer-than-any-word-that-is-compared", "write" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        expect_text(cases[i][0], aj_text_nearest(cases[i][0], words), cases[i][1]);
}

TEST(a_pattern_sees_each_byte_of_broken_utf8_and_no_more)
{
    assert_true(aj_text_fits("*main", "\xfcmain"));
    assert_false(aj_text_fits("*main", "\xe2\0 main"));
    assert_true(aj_text_fits("gr?n", "grün"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_could_steer_a_terminal_is_spelled_out),
        cmocka_unit_test(any_bytes_become_utf8_without_controls),
        cmocka_unit_test(shortening_counts_characters_after_escaping),
        cmocka_unit_test(the_nearest_word_allows_for_slips),
        cmocka_unit_test(a_pattern_sees_each_byte_of_broken_utf8_and_no_more),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

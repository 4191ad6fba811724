#include "support.h"

#include "helpers/parse/merge.h"

/* Each line of the base is changed by at most one side, and either side may add lines anywhere. */
static void changes_to_different_lines_are_all_kept(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    (void)state;
    for (int round = 0; round < 2000; round++) {
        g_autoptr(GString) base = g_string_new(NULL);
        g_autoptr(GString) host = g_string_new(NULL);
        g_autoptr(GString) jail = g_string_new(NULL);
        g_autoptr(GString) expected = g_string_new(NULL);
        gboolean conflict = FALSE;

        for (int line = g_rand_int_range(random, 0, 8); line > 0; line--) {
            int action = g_rand_int_range(random, 0, 5);
            gboolean by_host = g_rand_boolean(random);
            GString *changer = by_host ? host : jail;

            g_string_append_printf(base, "line %d\n", line);
            g_string_append_printf(by_host ? jail : host, "line %d\n", line);
            if (action > 0) {
                g_string_append_printf(changer, "%s %d\n", action == 1 ? "new" : "line", line);
                g_string_append_printf(expected, "%s %d\n", action == 1 ? "new" : "line", line);
            }
            if (action == 2) {
                g_string_append_printf(host, "host %d\n", line);
                g_string_append_printf(jail, "jail %d\n", line);
                g_string_append_printf(expected, "host %d\njail %d\n", line, line);
                /* An unchanged line follows, or an addition would be part of the next change. */
                GString *all[] = { base, host, jail, expected };
                for (gsize i = 0; i < G_N_ELEMENTS(all); i++)
                    g_string_append_printf(all[i], "same %d\n", line);
            }
        }

        g_autofree char *merged =
            aj_merge_lines(&(AjMergeTexts){ base->str, host->str, jail->str }, FALSE, &conflict);
        assert_string_equal(merged, expected->str);
        assert_false(conflict);
    }
}

static void a_line_that_one_side_removed_and_the_other_changed_is_a_conflict(void **state)
{
    const AjMergeTexts cases[] = { { "a\nb\n", "a\n", "a\nB\n" }, { "a\nb\n", "a\nB\n", "a\n" } };

    (void)state;
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        gboolean conflict = FALSE;
        g_autofree char *merged = aj_merge_lines(&cases[i], FALSE, &conflict);

        assert_string_equal(merged, cases[i].host);
        assert_true(conflict);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(changes_to_different_lines_are_all_kept),
        cmocka_unit_test(a_line_that_one_side_removed_and_the_other_changed_is_a_conflict),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

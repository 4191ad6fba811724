#include "support.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/path.h"
#include "common/text.h"
#include "plan/glob.h"
#include "policy/expand.h"

static GPtrArray *expand(const char *relative, AjGlobPurpose purpose, GError **error)
{
    g_autofree char *base = aj_glob_escape(scratch);
    g_autofree char *pattern = g_strconcat(base, "/", relative, NULL);

    return aj_glob_expand(pattern, purpose, error);
}

static void expect_matches(const char *pattern, AjGlobPurpose purpose, const char *expected)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) matches = expand(pattern, purpose, &error);
    g_autoptr(GString) listed = g_string_new(NULL);

    expect(matches != NULL, "%s: %s", pattern, error->message);
    g_ptr_array_sort(matches, aj_text_compare_indirect);
    for (guint i = 0; i < matches->len; i++)
        g_string_append_printf(listed, "%s%s", i == 0 ? "" : " ",
                               aj_path_beneath(matches->pdata[i], scratch));
    expect_text(pattern, listed->str, expected);
}

TEST(wildcards_match_and_a_mask_takes_dot_files_too)
{
    static const char *const files[] = { "a.pem",   "bb.pem",    ".c.pem",
                                         "d/e.pem", "d/f/g.pem", ".h/i.pem" };
    static const char *const cases[][3] = {
        /* pattern, as a grant, as a mask */
        { "*.pem", "a.pem bb.pem", ".c.pem a.pem bb.pem" },
        { "?.pem", "a.pem", "a.pem" },
        { "[b-z]*.pem", "bb.pem", "bb.pem" },
        { "*/*.pem", "d/e.pem", ".h/i.pem d/e.pem" },
        { "**/?.pem", "a.pem d/e.pem d/f/g.pem", ".h/i.pem a.pem d/e.pem d/f/g.pem" },
        { "d/**", "d", "d" },
        { "*.key", "", "" },
        { "missing/*", "", "" },
        { "missing", "missing", "missing" },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(files); i++)
        make_file(files[i], "");
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        expect_matches(cases[i][0], AJ_GLOB_WIDENS, cases[i][1]);
        expect_matches(cases[i][0], AJ_GLOB_MAY_NARROW, cases[i][1]);
        expect_matches(cases[i][0], AJ_GLOB_HIDES, cases[i][2]);
    }
}

TEST(a_name_after_a_wildcard_matches_only_where_it_exists)
{
    make_file("a/config", "");
    make_directory("b");
    expect_matches("*/config", AJ_GLOB_HIDES, "a/config");
}

TEST(a_file_named_like_the_pattern_does_not_lift_a_mask)
{
    make_file("[ab]", "");
    make_file("a", "");
    expect_matches("[ab]", AJ_GLOB_WIDENS, "[ab]");
    expect_matches("[ab]", AJ_GLOB_MAY_NARROW, "[ab] a");
    expect_matches("[ab]", AJ_GLOB_HIDES, "[ab] a");
    expect_matches("\\[ab]", AJ_GLOB_HIDES, "[ab]");
}

TEST(recursion_follows_no_link)
{
    make_file("tree/key", "");
    make_file("outside/key", "");
    make_link("tree/out", "../outside");
    make_link("tree/loop", ".");
    expect_matches("tree/**/key", AJ_GLOB_HIDES, "tree/key");
}

TEST(a_closed_directory_fails_a_mask_and_empties_a_grant)
{
    g_autoptr(GError) error = NULL;

    make_file("closed/a.pem", "");
    assert_int_equal(chmod("closed", 0), 0);
    expect_matches("closed/*.pem", AJ_GLOB_WIDENS, "");
    assert_null(expand("closed/*.pem", AJ_GLOB_HIDES, &error));
    expect_error("closed/*.pem", error, "cannot look into", "chmod");
    assert_null(expand("closed/inner/*.pem", AJ_GLOB_MAY_NARROW, NULL));
}

TEST(a_glob_has_ten_thousand_matches_and_no_more)
{
    g_autoptr(GError) error = NULL;

    /* Each link leads back here, so a hundred of them make a hundred times as many paths. */
    for (int i = 0; i < 100; i++) {
        g_autofree char *name = g_strdup_printf("link%d", i);

        make_link(name, ".");
    }

    g_autoptr(GPtrArray) matches = expand("*/*", AJ_GLOB_WIDENS, NULL);
    expect(matches != NULL && matches->len == 10000, "the limit itself was refused");
    make_link("one-more", ".");
    assert_null(expand("*/*", AJ_GLOB_WIDENS, &error));
    expect_error("*/*", error, "", "10,000 matches");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(wildcards_match_and_a_mask_takes_dot_files_too),
        scratch_test(a_name_after_a_wildcard_matches_only_where_it_exists),
        scratch_test(a_file_named_like_the_pattern_does_not_lift_a_mask),
        scratch_test(recursion_follows_no_link),
        scratch_test(a_closed_directory_fails_a_mask_and_empties_a_grant),
        scratch_test(a_glob_has_ten_thousand_matches_and_no_more),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "support.h"

#include "git/ignore.h"
#include "protocol/parse_client.h"

typedef struct {
    const char *text;
    const char *path; /* a directory's ends with a slash */
    AjIgnoreVerdict verdict;
} Case;

static void check(const Case *cases, gsize count)
{
    for (const Case *each = cases; each < cases + count; each++) {
        g_autoptr(GString) rules = g_string_new(each->text);
        GPtrArray paths = { (gpointer[]){ (gpointer)each->path }, 1 };
        g_autofree guint8 *verdicts = aj_ignore_judge_all(rules, &paths);

        expect(verdicts[0] == each->verdict && aj_parse_check(NULL), "'%s' is misjudged by '%s'",
               each->path, each->text);
    }
}

TEST(a_slash_anchors_unless_it_is_last)
{
    static const Case cases[] = {
        { "*.o", "a/b/c.o", AJ_IGNORE_YES },      { "*.o", ".o", AJ_IGNORE_YES },
        { "*.o", "c.O", AJ_IGNORE_UNSAID },       { "/out", "out", AJ_IGNORE_YES },
        { "/out", "a/out", AJ_IGNORE_UNSAID },    { "a/*.o", "a/c.o", AJ_IGNORE_YES },
        { "a/*.o", "b/a/c.o", AJ_IGNORE_UNSAID }, { "a/*.o", "a/b/c.o", AJ_IGNORE_UNSAID },
        { "out/", "a/out/", AJ_IGNORE_YES },      { "out/", "a/out", AJ_IGNORE_UNSAID },
        { "[!a]?", "bc", AJ_IGNORE_YES },         { "[!a]?", "ac", AJ_IGNORE_UNSAID },
    };

    check(cases, G_N_ELEMENTS(cases));
}

TEST(two_stars_span_directories)
{
    static const Case cases[] = {
        { "**/out", "out", AJ_IGNORE_YES }, { "**/out", "a/b/out", AJ_IGNORE_YES },
        { "a/**/b", "a/b", AJ_IGNORE_YES }, { "a/**/b", "a/x/y/b", AJ_IGNORE_YES },
        { "a/**", "a/x/y", AJ_IGNORE_YES }, { "a/**", "a/", AJ_IGNORE_UNSAID },
        { "a/**/", "a/x/", AJ_IGNORE_YES }, { "a/**/", "a/x", AJ_IGNORE_UNSAID },
        { "/**", "a", AJ_IGNORE_YES },      { "a/x**y", "a/x/y", AJ_IGNORE_UNSAID },
    };

    check(cases, G_N_ELEMENTS(cases));
}

TEST(the_last_match_wins)
{
    static const Case cases[] = {
        { "*.o\n!keep.o\n", "keep.o", AJ_IGNORE_NO },
        { "*.o\n!keep.o\n", "other.o", AJ_IGNORE_YES },
        { "!keep.o\n*.o\n", "keep.o", AJ_IGNORE_YES },
        { "*\n!*/\n", "a/", AJ_IGNORE_NO },
        { "*\n!*/\n", "a", AJ_IGNORE_YES },
    };

    check(cases, G_N_ELEMENTS(cases));
}

TEST(lines_are_read_as_git_reads_them)
{
    static const Case cases[] = {
        { "", "a", AJ_IGNORE_UNSAID },
        { "\n  \n!\n/\n!/\n", "a/", AJ_IGNORE_UNSAID },
        { "#a", "#a", AJ_IGNORE_UNSAID },
        { "\\#a", "#a", AJ_IGNORE_YES },
        { "\\!a", "!a", AJ_IGNORE_YES },
        { "x # y", "x", AJ_IGNORE_UNSAID },
        { "\xef\xbb\xbfx\r\ny\r\n", "x", AJ_IGNORE_YES },
        { " a", "a", AJ_IGNORE_UNSAID },
        { "a\t", "a", AJ_IGNORE_UNSAID },
        { "a/  \r\n", "a/", AJ_IGNORE_YES },
        { "a b ", "a b", AJ_IGNORE_YES },
        { "a\\  ", "a ", AJ_IGNORE_YES },
        { "a\\ ", "a", AJ_IGNORE_UNSAID },
        { "a\\\\ ", "a\\", AJ_IGNORE_YES },
        { "a\\", "a\\", AJ_IGNORE_UNSAID },
    };

    check(cases, G_N_ELEMENTS(cases));
}

/* The caller judges each directory on its way down. */
TEST(a_directory_above_is_not_judged)
{
    check(&(Case){ "out/", "out/a", AJ_IGNORE_UNSAID }, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slash_anchors_unless_it_is_last),
        cmocka_unit_test(two_stars_span_directories),
        cmocka_unit_test(the_last_match_wins),
        cmocka_unit_test(lines_are_read_as_git_reads_them),
        cmocka_unit_test(a_directory_above_is_not_judged),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

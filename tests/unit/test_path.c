#include "support.h"

#include "common/path.h"

TEST(beneath_goes_by_whole_components)
{
    static const char *const cases[][3] = {
        { "/a/b/c", "/a", "b/c" }, { "/a", "/a", "" },     { "/a", "/", "a" },  { "/", "/", "" },
        { "/ab", "/a", NULL },     { "/a", "/a/b", NULL }, { "/", "/a", NULL },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        expect_text(cases[i][0], aj_path_beneath(cases[i][0], cases[i][1]), cases[i][2]);
}

TEST(popping_stops_at_the_root)
{
    char path[] = "/a/b";

    assert_true(aj_path_pop(path));
    assert_string_equal(path, "/a");
    assert_true(aj_path_pop(path));
    assert_false(aj_path_pop(path));
    assert_string_equal(path, "/");
}

TEST(the_deepest_entry_wins)
{
    g_autoptr(GHashTable) table = g_hash_table_new(g_str_hash, g_str_equal);

    g_hash_table_insert(table, "/a", "outer");
    g_hash_table_insert(table, "/a/b", "inner");
    assert_string_equal(aj_path_lookup_deepest(table, "/a/b"), "inner");
    assert_string_equal(aj_path_lookup_deepest(table, "/a/b/c/d"), "inner");
    assert_string_equal(aj_path_lookup_deepest(table, "/a/bc"), "outer");
    assert_null(aj_path_lookup_deepest(table, "/ab"));
    g_hash_table_insert(table, "/", "root");
    assert_string_equal(aj_path_lookup_deepest(table, "/ab"), "root");
}

TEST(a_glob_names_the_whole_path)
{
    static const struct {
        const char *glob;
        const char *path;
        gboolean matches;
    } cases[] = {
        { "/a/b", "/a/b", TRUE },
        { "/a", "/a/b", FALSE },
        { "/a/b", "/a", FALSE },
        { "a", "/a", FALSE },
        { "/a/*", "/a/.b", TRUE },
        { "/a/*", "/a/b/c", FALSE },
        { "a?b", "a/b", FALSE },
        { "a/[b-d]?", "a/cx", TRUE },
        { "a/\\*", "a/*", TRUE },
        { "a/\\*", "a/b", FALSE },
        { "/a/**", "/a", TRUE },
        { "/a/**", "/a/b/c", TRUE },
        { "/a/**", "/ab", FALSE },
        { "**/b", "b", TRUE },
        { "**/b", "/a/b", TRUE },
        { "**/b", "b/a", FALSE },
        { "a/**/**/b", "a/b", TRUE },
        { "**/a/b", "a/a/a/b", TRUE },
        { "**/a/**/b/c", "x/a/b/a/b/c", TRUE },
        { "**/a/**/b/c", "b/c/a/b", FALSE },
        { "a**/c", "ab/c", TRUE },
        { "a**/c", "a/b/c", FALSE },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        expect(aj_path_matches(cases[i].path, cases[i].glob) == cases[i].matches,
               "%s is misjudged by %s", cases[i].path, cases[i].glob);
}

/* A jail writes both the .gitignore and the tree. Trying every way would never end. */
TEST(many_stars_take_little_work)
{
    g_autoptr(GString) glob = g_string_new(NULL);
    g_autoptr(GString) path = g_string_new(NULL);

    for (int i = 0; i < 100; i++) {
        g_string_append(glob, "**/a/");
        g_string_append(path, "a/a/");
    }
    g_string_append(glob, "b");
    assert_false(aj_path_matches(g_string_append(path, "a")->str, glob->str));
    assert_true(aj_path_matches(g_string_append(path, "/b")->str, glob->str));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(beneath_goes_by_whole_components),
        cmocka_unit_test(popping_stops_at_the_root),
        cmocka_unit_test(the_deepest_entry_wins),
        cmocka_unit_test(a_glob_names_the_whole_path),
        cmocka_unit_test(many_stars_take_little_work),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

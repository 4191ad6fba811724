#include "support.h"

#include "common/path.h"
#include "plan/resolve.h"

static void resolve(const char *relative, AjResolved *resolved)
{
    g_autoptr(AjResolver) resolver = aj_resolver_new();
    g_autofree char *path = g_strconcat(scratch, "/", relative, NULL);

    aj_resolve(resolver, path, resolved);
}

static const char *within_scratch(const char *path)
{
    return path == NULL ? NULL : aj_path_beneath(path, scratch);
}

TEST(a_path_resolves_to_where_it_is_or_would_be)
{
    static const struct {
        const char *path;
        const char *real;
        gboolean exists;
        guint links;
        const char *obstacle;
    } cases[] = {
        { "a//./b/file", "a/b/file", TRUE, 0, NULL },
        { "relative/file", "a/b/file", TRUE, 1, NULL },
        { "absolute/b", "a/b", TRUE, 1, NULL },
        { "relative/..", "a", TRUE, 1, NULL },
        { "a/chain/file", "a/b/file", TRUE, 2, NULL },
        { "relative/new/er", "a/b/new/er", FALSE, 1, NULL },
        { "dangling", "a/gone", FALSE, 1, NULL },
        { "a/b/file/more", "a/b/file/more", FALSE, 0, "a/b/file" },
        { "closed/file", "closed/file", FALSE, 0, "closed" },
        { "loop", "loop", FALSE, 40, NULL },
    };
    g_autofree char *absolute = g_build_filename(scratch, "a", NULL);

    make_file("a/b/file", "");
    make_file("closed/file", "");
    make_link("relative", "a/b");
    make_link("absolute", absolute);
    make_link("a/chain", "../relative");
    make_link("dangling", "a/gone");
    make_link("loop", "loop");
    assert_int_equal(chmod("closed", 0), 0);

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(AjResolved) resolved = { 0 };

        resolve(cases[i].path, &resolved);
        expect_text(cases[i].path, within_scratch(resolved.real), cases[i].real);
        expect_text(cases[i].path, within_scratch(resolved.obstacle), cases[i].obstacle);
        expect(resolved.exists == cases[i].exists && resolved.links->len == cases[i].links,
               "%s: exists %d, %u links", cases[i].path, resolved.exists, resolved.links->len);
    }
}

TEST(links_are_listed_in_order_and_the_status_is_the_targets)
{
    g_auto(AjResolved) resolved = { 0 };
    struct stat status;

    make_file("real/file", "");
    make_link("first", "real");
    make_link("real/second", "file");
    resolve("first/second", &resolved);
    assert_int_equal(resolved.links->len, 2);

    const AjLink *first = resolved.links->pdata[0];
    const AjLink *second = resolved.links->pdata[1];
    assert_string_equal(within_scratch(first->path), "first");
    assert_string_equal(first->target, "real");
    assert_string_equal(within_scratch(second->path), "real/second");
    assert_int_equal(stat("real/file", &status), 0);
    assert_int_equal(resolved.status.st_ino, status.st_ino);
}

TEST(nothing_is_above_the_root)
{
    g_autoptr(AjResolver) resolver = aj_resolver_new();
    g_auto(AjResolved) resolved = { 0 };

    aj_resolve(resolver, "/../..", &resolved);
    assert_string_equal(resolved.real, "/");
    assert_true(resolved.exists && S_ISDIR(resolved.status.st_mode));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_path_resolves_to_where_it_is_or_would_be),
        scratch_test(links_are_listed_in_order_and_the_status_is_the_targets),
        cmocka_unit_test(nothing_is_above_the_root),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "support.h"

#include "git/refs.h"

#define OLD "1111111111111111111111111111111111111111"
#define NEW "2222222222222222222222222222222222222222"
#define LONG OLD "abcdefabcdefABCDEFABCDEF"

static void expect_ref(const char *name, const char *expected)
{
    g_autoptr(AjRefs) refs = aj_refs_new("own", "common", NULL, NULL);
    g_autofree char *value = aj_refs_read(refs, name);

    expect_text(name, value, expected);
}

static char *describe_head(void)
{
    g_autoptr(AjRefs) refs = aj_refs_new("own", "common", NULL, NULL);

    return aj_refs_describe_head(refs);
}

static void expect_head(const char *expected)
{
    g_autofree char *head = describe_head();

    expect_text("HEAD", head, expected);
}

TEST(an_id_has_one_of_two_lengths)
{
    static const char *const others[] = {
        NULL, "", "1111111", OLD "1", OLD "\n", LONG "1", "g" OLD
    };

    assert_true(aj_git_is_object_id(OLD));
    assert_true(aj_git_is_object_id(LONG));
    for (gsize i = 0; i < G_N_ELEMENTS(others); i++)
        expect(!aj_git_is_object_id(others[i]), "row %zu is taken for an id", i);
}

TEST(a_loose_ref_beats_a_packed_one)
{
    make_file("common/packed-refs", OLD " refs/heads/main\n");
    expect_ref("refs/heads/main", OLD);
    make_file("common/refs/heads/main", NEW "\n");
    expect_ref("refs/heads/main", NEW);
    expect_ref("refs/heads/other", NULL);
    expect_ref("refs/heads", NULL);
}

TEST(only_refs_are_taken_from_the_packed_file)
{
    g_autoptr(AjRefs) refs = aj_refs_new("own", "common", NULL, NULL);

    make_file("common/packed-refs",
              "# pack-refs with: peeled fully-peeled sorted \n" OLD " refs/tags/v1\n^" NEW
              "\n\nshort refs/tags/v2\n" LONG " refs/tags/v3");
    assert_int_equal(g_hash_table_size(aj_refs_packed(refs)), 2);
    expect_ref("refs/tags/v1", OLD);
    expect_ref("refs/tags/v3", LONG);
}

TEST(a_worktree_has_its_own_head)
{
    make_file("common/HEAD", "ref: refs/heads/main\n");
    make_file("own/HEAD", "ref:\trefs/heads/topic\r\n");
    expect_ref("HEAD", "refs/heads/topic");
}

/* A jail can write HEAD, and what that names is shown to the user. */
TEST(no_other_file_is_read)
{
    make_file("common/config", "secret");
    make_link("common/refs/link", "../config");
    make_link("common/refs/up", "..");
    expect_ref("config", NULL);
    expect_ref("refs/../config", NULL);
    expect_ref("refs/link", NULL);
    expect_ref("refs/up/config", NULL);
}

TEST(head_is_described_in_each_state)
{
    expect_head("nothing");
    make_file("own/HEAD", "ref: refs/heads/main\n");
    expect_head("refs/heads/main");
    make_file("common/refs/heads/main", OLD "\n");
    expect_head("refs/heads/main at " OLD);
    make_file("own/HEAD", NEW "\n");
    expect_head(NEW);
}

TEST(any_change_to_a_reftable_counts)
{
    make_file("own/HEAD", "ref: refs/heads/.invalid\n");
    make_file("own/reftable/tables.list", "1.ref\n");
    g_autofree char *before = describe_head();

    expect_head(before);
    make_file("own/reftable/tables.list", "1.ref\n2.ref\n");
    g_autofree char *after = describe_head();

    assert_string_not_equal(before, after);
}

static GString *read_only_head(const char *path, gconstpointer text)
{
    return strcmp(path, "own/HEAD") == 0 ? g_string_new(text) : NULL;
}

TEST(a_reader_replaces_the_hosts_files)
{
    g_autoptr(AjRefs) refs = aj_refs_new("own", "common", read_only_head, "ref: refs/heads/main");

    make_file("own/HEAD", NEW "\n");
    make_file("common/packed-refs", OLD " refs/heads/main\n");
    g_autofree char *head = aj_refs_describe_head(refs);

    assert_string_equal(head, "refs/heads/main");
}

TEST(an_edit_takes_a_tags_peeled_line_along)
{
    g_autoptr(GString) text =
        g_string_new("# pack-refs with: peeled sorted \n" OLD " refs/tags/a\n^" NEW "\n" OLD
                     " refs/tags/b\n^" NEW "\n");
    g_autoptr(GHashTable) edits = g_hash_table_new(g_str_hash, g_str_equal);

    g_hash_table_insert(edits, "refs/tags/a", NULL);
    g_autoptr(GString) shorter = aj_refs_edit_packed(text, edits);
    assert_string_equal(shorter->str,
                        "# pack-refs with: peeled sorted \n" OLD " refs/tags/b\n^" NEW "\n");

    g_hash_table_insert(edits, "refs/tags/a", NEW);
    g_autoptr(GString) moved = aj_refs_edit_packed(text, edits);
    assert_string_equal(moved->str, OLD " refs/tags/b\n^" NEW "\n" NEW " refs/tags/a\n");
}

TEST(a_name_from_the_jails_packed_file_leads_nowhere_else)
{
    static const char *const refused[] = { "HEAD",           "refs",     "refs/",    "refs//a",
                                           "refs/../config", "refs/./a", "refs/a b", "refs/a\nb",
                                           "refs/a.lock",    "refs/a/" };

    assert_true(aj_git_is_ref_name("refs/heads/caf\xc3\xa9/v1.0"));
    for (gsize i = 0; i < G_N_ELEMENTS(refused); i++)
        assert_false(aj_git_is_ref_name(refused[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_id_has_one_of_two_lengths),
        scratch_test(a_loose_ref_beats_a_packed_one),
        scratch_test(only_refs_are_taken_from_the_packed_file),
        scratch_test(a_worktree_has_its_own_head),
        scratch_test(no_other_file_is_read),
        scratch_test(head_is_described_in_each_state),
        scratch_test(any_change_to_a_reftable_counts),
        scratch_test(a_reader_replaces_the_hosts_files),
        cmocka_unit_test(an_edit_takes_a_tags_peeled_line_along),
        cmocka_unit_test(a_name_from_the_jails_packed_file_leads_nowhere_else),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

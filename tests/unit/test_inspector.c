#include "support.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/path.h"
#include "common/tree.h"
#include "guard/inspector.h"
#include "store/held.h"

#define HARMLESS "[core]\n\tbare = false\n"
#define HARMFUL HARMLESS "\tpager = evil\n"

static AjStore store;
static AjInventory *inventory;
static AjInspector *inspector;
static GString *told; /* the reported paths, each followed by a space */
static char *last_report;
static guint failures;

static void tell(const char *path, const char *what, G_GNUC_UNUSED gpointer data)
{
    g_string_append_printf(told, "%s ", aj_path_beneath(path, scratch));
    g_free(last_report);
    last_report = g_strdup(what);
}

static void count_failure(G_GNUC_UNUSED const GError *error, G_GNUC_UNUSED gpointer data)
{
    failures++;
}

static void make_repository(const char *path)
{
    static const char *const files[] = { "HEAD", "objects/keep", "refs/keep" };

    for (gsize i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *file = g_build_filename(path, files[i], NULL);

        make_file(file, "");
    }
}

static int enter(void **state)
{
    if (scratch_enter(state) < 0)
        return -1;
    aj_store_init(&store, scratch, NULL);
    inventory = aj_inventory_new("run", scratch);
    told = g_string_new(NULL);
    failures = 0;
    make_repository(".git");
    make_file(".git/config", HARMLESS);
    return 0;
}

static int leave(void **state)
{
    g_clear_pointer(&inspector, aj_inspector_free);
    g_clear_pointer(&last_report, g_free);
    g_string_free(told, TRUE);
    aj_inventory_free(inventory);
    aj_store_clear(&store);
    return scratch_leave(state);
}

static void check(const char *git_directory)
{
    g_autofree char *path = g_build_filename(scratch, git_directory, NULL);

    aj_inspector_check_git_directory(inspector, path, FALSE);
}

/* All that exists is the user's, and all that follows is the jail's. */
static void start_run(const char *seen)
{
    gint64 now = g_get_real_time() * 1000 + 1000;
    struct timespec coarse;

    inspector = aj_inspector_new(&store, inventory, (AjReportFunc){ tell, count_failure, 0 });
    if (seen != NULL)
        check(seen);
    do {
        clock_gettime(CLOCK_REALTIME_COARSE, &coarse);
        inventory->started = aj_nanoseconds(&coarse);
    } while (inventory->started <= now);
}

static void expect_told(const char *paths, const char *words)
{
    expect_text("the reports", told->str, paths);
    expect(*paths == '\0' || strstr(last_report, words) != NULL, "the report was: %s", last_report);
}

/* `paths` are those of the changes that wait, each followed by a space. */
static void expect_held(const char *paths)
{
    g_autoptr(AjHeld) held = aj_held_open(&store, scratch, FALSE, NULL);
    g_autoptr(GString) found = g_string_new(NULL);

    for (guint i = 0; i < held->changes->len; i++)
        g_string_append_printf(
            found, "%s ",
            aj_path_beneath(((AjHeldChange *)held->changes->pdata[i])->path, scratch));
    expect_text("the held changes", found->str, paths);
    expect_told("", NULL);
}

static void expect_content(const char *path, const char *expected)
{
    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, path, 1000);

    expect_text(path, text == NULL ? NULL : text->str, expected);
}

TEST(every_new_file_in_hooks_is_quarantined_but_samples)
{
    make_file(".git/hooks/mine", "mine");
    make_file(".git/hooks/pre-commit.d/mine", "mine");
    make_file(".git/hooks/update", "mine");
    start_run(".git");
    make_file(".git/hooks/pre-commit.d/lint", "evil");
    make_file(".git/hooks/pre-commit.legacy", "evil");
    make_file(".git/hooks/pre-push.sample", "sample");
    make_file(".git/hooks/update", "evil");
    check(".git");

    expect_held(".git/hooks/pre-commit.d/lint .git/hooks/pre-commit.legacy .git/hooks/update ");
    expect_content(".git/hooks/update", NULL);
    expect_content(".git/hooks/mine", "mine");
    expect_content(".git/hooks/pre-commit.d/mine", "mine");
    expect_content(".git/hooks/pre-push.sample", "sample");
}

TEST(a_new_directory_in_hooks_is_quarantined_whole)
{
    start_run(".git");
    make_file(".git/hooks/a.sample/b/c", "evil");
    assert_int_equal(g_mkdir_with_parents(".git/hooks/empty/a/b", 0700), 0);
    assert_int_equal(chmod(".git/hooks/empty", 0100), 0);
    check(".git");
    expect_held(".git/hooks/a.sample .git/hooks/empty ");
    assert_false(aj_tree_has(scratch, ".git/hooks/empty"));
}

TEST(old_files_that_are_moved_into_place_count_as_new)
{
    make_file("scripts/update", "old");
    start_run(".git");
    assert_int_equal(rename("scripts", ".git/hooks"), 0);
    check(".git");
    expect_held(".git/hooks/update ");
}

TEST(a_link_in_place_of_hooks_goes_and_its_target_stays)
{
    start_run(".git");
    make_file("scripts/update", "code");
    make_link(".git/hooks", "../scripts");
    check(".git");
    expect_held(".git/hooks ");
    expect_content("scripts/update", "code");
}

TEST(an_unlistable_directory_hides_no_hook)
{
    start_run(".git");
    make_file(".git/hooks/update", "evil");
    assert_int_equal(chmod(".git/hooks", 0100), 0);
    check(".git");
    expect_held(".git/hooks/update ");
}

TEST(an_exempt_path_is_left_alone)
{
    g_ptr_array_add(inventory->lists[AJ_LIST_EXEMPT],
                    g_build_filename(scratch, ".git/hooks", NULL));
    start_run(".git");
    make_file(".git/hooks/update", "wanted");
    check(".git");
    expect_content(".git/hooks/update", "wanted");
}

TEST(a_config_loses_only_its_new_harmful_settings)
{
    make_file(".git/config", HARMLESS "\teditor = mine\n");
    start_run(".git");
    make_file(".git/config", HARMFUL "\teditor = mine\n[user]\n\tname = Ada\n");
    check(".git");
    expect_held(".git/config ");
    expect_content(".git/config", HARMLESS "\teditor = mine\n[user]\n\tname = Ada\n");
}

TEST(a_malformed_config_is_quarantined_whole)
{
    start_run(".git");
    make_file(".git/config", "[core\n");
    check(".git");
    expect_held(".git/config ");
    expect_content(".git/config", NULL);
}

TEST(an_old_config_that_was_not_seen_in_time_is_only_reported)
{
    start_run(NULL);
    make_file(".git/config", HARMFUL);
    check(".git");
    expect_told(".git/config ", "check that they are yours");
    expect_content(".git/config", HARMFUL);
}

TEST(only_a_worktree_may_have_a_commondir)
{
    start_run(".git");
    make_file(".git/worktrees/good/commondir", "../..\n");
    make_file(".git/worktrees/bad/commondir", "../../../other\n");
    make_file(".git/commondir", "../..\n");
    check(".git/worktrees/good");
    check(".git/worktrees/bad");
    check(".git");
    expect_held(".git/worktrees/bad/commondir .git/commondir ");
}

TEST(a_rebase_is_disarmed_if_it_has_changed_and_is_unfinished)
{
    make_file(".git/rebase-apply/next", "the user's");
    make_file(".git/rebase-merge/git-rebase-todo", "noop\n");
    start_run(".git");
    make_file(".git/rebase-merge/git-rebase-todo", "pick 1234 x\nexec evil\n x\tevil\n");
    make_file(".git/sequencer/todo", "finished later");
    check(".git");
    check(".git");
    expect_held("");

    assert_true(aj_tree_remove(AT_FDCWD, ".git/sequencer"));
    aj_inspector_finish(inspector);
    expect_held(".git/rebase-merge/git-rebase-todo ");
    expect_content(".git/rebase-merge/git-rebase-todo", "pick 1234 x\n# exec evil\n#  x\tevil\n");
}

TEST(a_protected_path_that_appears_is_never_taken_through_a_link)
{
    g_ptr_array_add(inventory->lists[AJ_LIST_ABSENT], g_build_filename(scratch, "deploy.sh", NULL));
    g_ptr_array_add(inventory->lists[AJ_LIST_ABSENT], g_build_filename(scratch, "ci/key", NULL));
    g_ptr_array_add(inventory->lists[AJ_LIST_ABSENT], g_build_filename(scratch, "never", NULL));
    make_file("outside/key", "mine");
    start_run(".git");
    make_file("deploy.sh", "evil");
    make_link("ci", "outside");
    aj_inspector_check_absent(inspector);
    expect_held("deploy.sh ci ");
    expect_content("outside/key", "mine");
}

TEST(a_hook_that_cannot_be_moved_is_a_failure)
{
    make_file(".local", "in the way of the quarantine");
    start_run(".git");
    make_file(".git/hooks/update", "evil");
    check(".git");
    expect_told(".git/hooks/update ", "was renamed");
    expect_content(".git/hooks/update.quarantined", "evil");
    assert_int_equal(failures, 1);
}

#define inspector_test(name) cmocka_unit_test_setup_teardown(name, enter, leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        inspector_test(every_new_file_in_hooks_is_quarantined_but_samples),
        inspector_test(a_new_directory_in_hooks_is_quarantined_whole),
        inspector_test(old_files_that_are_moved_into_place_count_as_new),
        inspector_test(a_link_in_place_of_hooks_goes_and_its_target_stays),
        inspector_test(an_unlistable_directory_hides_no_hook),
        inspector_test(an_exempt_path_is_left_alone),
        inspector_test(a_config_loses_only_its_new_harmful_settings),
        inspector_test(a_malformed_config_is_quarantined_whole),
        inspector_test(an_old_config_that_was_not_seen_in_time_is_only_reported),
        inspector_test(only_a_worktree_may_have_a_commondir),
        inspector_test(a_rebase_is_disarmed_if_it_has_changed_and_is_unfinished),
        inspector_test(a_protected_path_that_appears_is_never_taken_through_a_link),
        inspector_test(a_hook_that_cannot_be_moved_is_a_failure),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

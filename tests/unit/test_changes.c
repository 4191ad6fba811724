/* Vetting and apply on two plain directories: `user` is the project, and `jail` its new state. */
#include "support.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "changes/apply.h"
#include "changes/vetting.h"
#include "common/fd.h"
#include "common/text.h"
#include "common/tree.h"

#define CONFIG "[core]\n\tbare = false\n"
#define OBJECT "objects/12/34567890123456789012345678901234567890"

static GPtrArray *roots;
static GPtrArray *watched;
static GPtrArray *protected;
static char *user;
static char *git_directory;

static int enter(void **state)
{
    int status = scratch_enter(state);

    user = g_build_filename(scratch, "user", NULL);
    git_directory = g_build_filename(user, ".git", NULL);
    roots = g_ptr_array_new();
    watched = g_ptr_array_new_with_free_func(g_free);
    protected = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(roots, user);
    make_directory("user");
    make_directory("jail");
    return status;
}

static int leave(void **state)
{
    g_ptr_array_unref(roots);
    g_ptr_array_unref(watched);
    g_ptr_array_unref(protected);
    g_free(user);
    g_free(git_directory);
    return scratch_leave(state);
}

#define trees_test(name) cmocka_unit_test_setup_teardown(name, enter, leave)

static void make_in(const char *directory, const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);

    make_file(path, text);
}

static void make_in_both(const char *name, const char *text)
{
    make_in("user", name, text);
    make_in("jail", name, text);
}

static void make_repository(const char *path)
{
    make_in(path, "HEAD", "ref: refs/heads/main\n");
    make_in(path, "refs/heads/main", "1234567890123456789012345678901234567890\n");
    make_in(path, OBJECT, "object");
    make_in(path, "config", CONFIG);
}

static void make_project_repository(void)
{
    make_repository("user/.git");
    make_repository("jail/.git");
}

static void compare(AjChanges *changes, AjChange *change)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

    for (AjSide side = AJ_BEFORE; side <= AJ_AFTER; side++) {
        aj_autofd int fd = aj_tree_open(change->top[side], change->relative, O_PATH | O_NOFOLLOW);
        struct stat status;

        if (fd < 0 || fstat(fd, &status) < 0)
            continue;
        *(side == AJ_BEFORE ? &change->before : &change->after) = aj_file_state(&status);
        if (S_ISDIR(status.st_mode))
            g_ptr_array_extend_and_steal(names, aj_tree_list(fd));
    }
    change->differs = !aj_change_is_same(change);
    g_ptr_array_sort(names, aj_text_compare_indirect);
    for (guint i = 0; i < names->len; i++)
        if (aj_changes_find(changes, change->path, names->pdata[i]) == NULL)
            compare(changes, aj_changes_add(changes, change, names->pdata[i]));
}

static AjChanges *vet_trees(void)
{
    const char *git = aj_tree_has(user, ".git") ? git_directory : "";
    AjChanges *changes = aj_changes_new(&(AjProject){ user, git, git, roots, watched, protected });

    compare(changes, aj_changes_add_root(changes, user, open("user", O_RDONLY | O_CLOEXEC),
                                         open("jail", O_RDONLY | O_CLOEXEC)));
    aj_vet(changes);
    return changes;
}

static AjChange *find(const AjChanges *changes, const char *name)
{
    AjChange *change = aj_changes_find(changes, user, name);

    expect(change != NULL, "%s has no entry", name);
    return change;
}

/* `expected` is "applied", "dropped", "left out" if there is no reason, or the reason. */
static void expect_verdict(const AjChanges *changes, const char *name, const char *expected)
{
    const AjChange *change = find(changes, name);

    expect_text(name,
                !change->differs         ? "dropped"
                : change->reason != NULL ? change->reason
                : change->is_left_out    ? "left out"
                                         : "applied",
                expected);
}

static void expect_content(const char *path, const char *expected)
{
    g_autofree char *text = NULL;

    expect(g_file_get_contents(path, &text, NULL, NULL), "cannot read %s", path);
    expect_text(path, text, expected);
}

TEST(special_files_and_setuid_bits_are_not_applied)
{
    make_file("jail/plain", "text");
    make_file("jail/setuid", "text");
    assert_int_equal(chmod("jail/setuid", 04755), 0);
    assert_int_equal(mkfifo("jail/fifo", 0600), 0);

    g_autoptr(AjChanges) changes = vet_trees();
    expect_verdict(changes, "plain", "applied");
    expect_verdict(changes, "fifo", "is a pipe, a socket or a device");
    expect_verdict(changes, "setuid", "does not get its setuid or setgid bit");
    assert_true(aj_change_is_applicable(find(changes, "setuid")));
    assert_int_equal(find(changes, "setuid")->after.mode, S_IFREG | 0755);
}

TEST(a_protected_path_is_left_out_and_keeps_its_directory)
{
    static const char reason[] = "is where git takes hooks or settings from, or a rule protects it";

    g_ptr_array_add(protected, g_build_filename(user, "removed/key", NULL));
    g_ptr_array_add(protected, g_build_filename(user, "replaced/key", NULL));
    g_ptr_array_add(protected, g_build_filename(user, "linked/key", NULL));
    make_file("user/removed/key", "mine");
    make_file("user/removed/other", "mine");
    make_file("user/replaced/key", "mine");
    make_file("jail/replaced", "a file now");
    make_link("jail/linked", "elsewhere");

    g_autoptr(AjChanges) changes = vet_trees();
    expect_verdict(changes, "removed/key", reason);
    expect_verdict(changes, "removed/other", "applied");
    expect_verdict(changes, "removed", "dropped");
    expect_verdict(changes, "replaced", "would replace a directory with files that must stay");
    expect_verdict(changes, "linked", reason);
}

TEST(watched_files_are_marked_with_what_leads_to_them)
{
    g_ptr_array_add(watched, g_build_filename(user, ".vscode", NULL));
    g_ptr_array_add(watched, g_build_filename(user, "**/.envrc", NULL));
    g_ptr_array_add(watched, g_build_filename(user, ".idea/tasks.xml", NULL));
    make_file("jail/.vscode/tasks.json", "{}");
    make_file("jail/deep/.envrc", "true");
    make_link("jail/.idea", "deep");

    g_autoptr(AjChanges) changes = vet_trees();
    assert_int_equal(find(changes, ".vscode/tasks.json")->kind, AJ_CHANGE_WATCHED);
    assert_int_equal(find(changes, "deep/.envrc")->kind, AJ_CHANGE_WATCHED);
    assert_int_equal(find(changes, ".idea")->kind, AJ_CHANGE_WATCHED);
    assert_int_equal(find(changes, "deep")->kind, AJ_CHANGE_FILE);
    expect_verdict(changes, "deep/.envrc", "applied");
}

TEST(only_history_is_applied_in_a_git_directory)
{
    static const char *const rows[][2] = {
        { ".git/refs/heads/topic", "applied" },
        { ".git/objects/ab/cdef", "applied" },
        { ".git/index", "applied" },
        { ".git/index.lock", "dropped" },
        { ".git/hooks/update.sample", "dropped" },
        { ".git/" OBJECT, "dropped" },
        { ".git/hooks/pre-commit", "is a git hook" },
        { ".git/HOOKS/pre-commit", "is a git hook" },
        { ".git/hooks/deep/line\nbreak", "is a git hook" },
        { ".git/commondir", "would lead git to another repository" },
        { ".git/sequencer/todo", "belongs to an unfinished rebase, which can run commands" },
        { ".git/objects/info/alternates", "is not a part of a repository's history" },
        { "hooks/pre-commit", "applied" },
        { "bare/hooks", "is a git hook" },
        { "bare/gitdir", "applied" },
        { "bare/rebase-merge/git-rebase-todo",
          "belongs to an unfinished rebase, which can run commands" },
    };

    make_project_repository();
    make_repository("jail/bare");
    for (gsize i = 0; i < G_N_ELEMENTS(rows); i++)
        make_in("jail", rows[i][0], "new");

    g_autoptr(AjChanges) changes = vet_trees();
    for (gsize i = 0; i < G_N_ELEMENTS(rows); i++)
        expect_verdict(changes, rows[i][0], rows[i][1]);
}

TEST(only_harmless_settings_are_applied)
{
    make_project_repository();
    make_file("jail/.git/config", CONFIG "\tpager = less\n[branch \"main\"]\n\tremote = .\n");
    make_repository("jail/new/.git");
    make_file("jail/new/.git/config", CONFIG "\tfsmonitor = watch\n");
    make_repository("jail/broken/.git");
    make_file("jail/broken/.git/config", "[core");

    g_autoptr(AjChanges) changes = vet_trees();
    expect_verdict(changes, ".git/config", "does not get the settings core.pager");
    assert_null(strstr(find(changes, ".git/config")->content->str, "pager"));
    assert_non_null(strstr(find(changes, ".git/config")->content->str, "remote"));
    expect_verdict(changes, "new/.git/config", "does not get the settings core.fsmonitor");
    assert_null(strstr(find(changes, "new/.git/config")->content->str, "fsmonitor"));
    expect_verdict(changes, "broken/.git/config", "holds git settings that cannot be vetted");
}

TEST(what_the_users_hooks_path_names_is_left_out)
{
    make_project_repository();
    make_in_both(".git/config", CONFIG "\thooksPath = tools\n");
    make_file("jail/tools/pre-commit", "true");
    make_file("jail/other/pre-commit", "true");

    g_autoptr(AjChanges) changes = vet_trees();
    assert_true(find(changes, "tools/pre-commit")->is_left_out);
    expect_verdict(changes, "other/pre-commit", "applied");
}

TEST(a_dot_git_file_must_lead_into_the_repository)
{
    static const char *const rows[][3] = {
        { "a/.git", "gitdir: ../.git/modules/a\n", "applied" },
        { "b/.git", "gitdir: ../plain\n", NULL },
        { "c/.git", "gitdir: ../../other/.git/modules/c\n", NULL },
        { "d/.git", "gitdir: link/../../.git/modules/d\n", NULL },
        { "e/.git", "gitdir: ../.git/modules/e\nmore\n", NULL },
    };

    make_project_repository();
    for (gsize i = 0; i < G_N_ELEMENTS(rows); i++)
        make_in("jail", rows[i][0], rows[i][1]);

    g_autoptr(AjChanges) changes = vet_trees();
    for (gsize i = 0; i < G_N_ELEMENTS(rows); i++)
        expect_verdict(changes, rows[i][0],
                       rows[i][2] != NULL ? rows[i][2] : "would lead git to another repository");
}

TEST(no_repository_is_built_around_old_hooks)
{
    make_in_both("old/hooks/pre-commit", "true");
    make_repository("jail/old");
    make_repository("jail/new");

    g_autoptr(AjChanges) changes = vet_trees();
    expect_verdict(changes, "old/HEAD", "would make a repository around settings or hooks");
    expect_verdict(changes, "old/refs/heads/main", "left out");
    expect_verdict(changes, "new/HEAD", "applied");
}

TEST(the_projects_repository_is_never_removed)
{
    make_repository("user/.git");
    make_repository("user/vendor/.git");

    g_autoptr(AjChanges) changes = vet_trees();
    expect_verdict(changes, ".git", "is the project's repository, which the jail has wrecked");
    expect_verdict(changes, ".git/" OBJECT, "left out");
    expect_verdict(changes, "vendor/.git/" OBJECT, "applied");
}

/* With NULL for `name`, applies everything. Returns whether nothing is left. */
static gboolean apply_trees(const char *name)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GError) error = NULL;
    g_auto(AjApply) apply = { .changes = vet_trees(), .journal = aj_journal_open(scratch, NULL) };

    if (name != NULL)
        g_ptr_array_add(paths, g_build_filename(user, name, NULL));
    expect(aj_apply_choose(&apply, paths, &error) && aj_apply(&apply, &error) &&
               aj_journal_remove(apply.journal, &error),
           "%s", error->message);
    return apply.is_complete;
}

TEST(apply_makes_one_plain_directory_equal_to_another)
{
    make_project_repository();
    make_in_both("same", "same");
    make_file("user/edited", "old");
    make_file("jail/edited", "new");
    make_file("user/removed/file", "old");
    make_file("user/was_directory/file", "old");
    make_file("jail/was_directory", "new");
    make_file("user/was_file", "old");
    make_file("jail/was_file/file", "new");
    make_link("jail/link", "edited");
    make_file("jail/.git/refs/heads/topic", "1234567890123456789012345678901234567890\n");

    assert_false(apply_trees("edited"));
    expect_content("user/edited", "new");
    expect_content("user/was_file", "old");

    assert_true(apply_trees(NULL));
    expect_content("user/was_file/file", "new");
    expect_content("user/link", "new");

    g_autoptr(AjChanges) rest = vet_trees();
    assert_true(aj_changes_are_empty(rest));
}

TEST(apply_skips_what_is_left_out)
{
    make_project_repository();
    make_file("jail/.git/hooks/pre-commit", "true");
    make_file("jail/file", "new");

    assert_true(apply_trees(NULL));
    expect_content("user/file", "new");
    assert_false(aj_tree_has(git_directory, "hooks/pre-commit"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        trees_test(special_files_and_setuid_bits_are_not_applied),
        trees_test(a_protected_path_is_left_out_and_keeps_its_directory),
        trees_test(watched_files_are_marked_with_what_leads_to_them),
        trees_test(only_history_is_applied_in_a_git_directory),
        trees_test(only_harmless_settings_are_applied),
        trees_test(what_the_users_hooks_path_names_is_left_out),
        trees_test(a_dot_git_file_must_lead_into_the_repository),
        trees_test(no_repository_is_built_around_old_hooks),
        trees_test(the_projects_repository_is_never_removed),
        trees_test(apply_makes_one_plain_directory_equal_to_another),
        trees_test(apply_skips_what_is_left_out),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The store of checkpoints: choosing, sharing, damage and trimming. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "checkpoint/pack_recovery.h"
#include "checkpoint/store.h"
#include "checkpoint_fixture.h"
#include "common/fd.h"

TEST(a_checkpoint_is_chosen_by_its_id)
{
    g_autoptr(AjCheckpoint) start = take(AJ_CHECKPOINT_START, "run");
    g_autoptr(AjCheckpoint) end = take(AJ_CHECKPOINT_END, "run");
    g_autoptr(GPtrArray) list = aj_checkpoint_list(store, project, NULL);
    g_autoptr(GError) error = NULL;

    assert_string_equal(aj_checkpoint_choose(list, NULL, NULL)->id, start->id);
    assert_string_equal(aj_checkpoint_choose(list, end->id, NULL)->id, end->id);
    assert_null(aj_checkpoint_choose(list, "z", &error));
    expect_error("z", error, "this project has no checkpoint", "agentjail checkpoints");
}

static gboolean shares_the_store(const char *relative, gboolean has_git)
{
    g_autofree char *path = g_canonicalize_filename(relative, project);
    g_autofree char *common = has_git ? g_build_filename(project, ".git", NULL) : NULL;
    g_autoptr(AjCheckpointStore) other = open_store(path, common);

    return strcmp(aj_checkpoint_store_directory(other), aj_checkpoint_store_directory(store)) == 0;
}

TEST(only_a_real_worktree_shares_the_store)
{
    shell("git init -q; git config maintenance.auto false; "
          "git -c user.name=a -c user.email=a@a commit -q --allow-empty -m a; "
          "git worktree add -q ../tree; mkdir ../forged; cp ../tree/.git ../forged");
    assert_true(shares_the_store(".", TRUE));
    assert_true(shares_the_store("../tree", TRUE));
    assert_false(shares_the_store("../forged", TRUE));
    shell("rm -rf .git ../tree/.git");
    assert_true(shares_the_store(".", FALSE));
    assert_true(shares_the_store("../tree", FALSE));
}

TEST(a_store_is_removed_only_when_old_and_without_a_project)
{
    const char *age = "touch -d '31 days ago' ../.local/share/agentjail/checkpoints/*/pack/objects";

    aj_checkpoint_free(take(AJ_CHECKPOINT_START, "run"));
    shell(age);
    assert_int_equal(aj_checkpoint_remove_abandoned(&home), 0);
    aj_checkpoint_free(take(AJ_CHECKPOINT_START, "run"));
    shell("mv ../shop ../moved");
    assert_int_equal(aj_checkpoint_remove_abandoned(&home), 0);
    shell(age);
    assert_int_equal(aj_checkpoint_remove_abandoned(&home), 1);
    assert_null(aj_checkpoint_store_find(&home, project, NULL));
}

static void make_some_files(void)
{
    shell("mkdir -p a/b; ln -sfn target link; for i in 1 2 3 4 5 6 7 8; do echo $i >a/b/$i; done");
    write_noise("big", 0, 100000);
}

/* With `is_silent`, the file's time stays, as when the disk itself is at fault. */
static void damage(const char *name, int way, gboolean is_silent)
{
    g_autofree char *path = pack_file(name);
    gint64 offset = g_rand_int_range(random_source, 0, (gint32)size_of(name));
    struct stat status;

    must(stat(path, &status) == 0);
    if (way == 0)
        must(unlink(path) == 0);
    else if (way == 1)
        must(truncate(path, offset) == 0);
    else if (way == 2)
        write_noise(path, 0, way * 8 << g_rand_int_range(random_source, 0, 14));
    else
        write_noise(path, way == 3 ? offset : MAX(16, status.st_size - offset % 3000), 200);
    if (is_silent && way != 0)
        must(utimensat(AT_FDCWD, path, (struct timespec[]){ status.st_atim, status.st_mtim }, 0) ==
             0);
}

TEST(damage_gives_an_error_or_the_truth_and_the_next_checkpoint_is_whole)
{
    guint errors = 0;

    for (int round = 0; round < 80; round++) {
        g_autoptr(GError) error = NULL;

        shell("rm -r ../.local");
        reopen();
        make_some_files();
        g_autoptr(AjCheckpoint) old = take(AJ_CHECKPOINT_START, "run");
        g_autofree char *expected = on_disk();
        age_files();
        damage(round % 2 ? "index" : "objects", round / 2 % 5, round / 10 % 2);
        if (round / 20 % 2)
            reopen();

        g_autofree char *saved = in_checkpoint(old, &error);
        if (saved != NULL || round % 2)
            expect_text("the old checkpoint", saved, expected);
        else
            expect_error("damage", error, "the checkpoints in", "damaged");
        errors += saved == NULL;
        expect_new_one_is_whole();
    }
    assert_true(errors > 20);
}

TEST(a_newer_format_is_refused)
{
    g_autofree char *path = pack_file("objects");
    aj_autofd int fd = open(path, O_WRONLY);
    g_autoptr(GError) error = NULL;

    must(aj_fd_write_at(fd, &(guint32){ 2 }, 4, 0));
    assert_null(aj_checkpoint_store_find(&home, project, &error));
    expect_error(path, error, scratch, "from a newer agentjail");
}

TEST(after_a_power_cut_nothing_relies_on_what_was_not_synced)
{
    static const char zeros[4096];

    make_some_files();
    g_autoptr(AjCheckpoint) synced = take(AJ_CHECKPOINT_START, "run");
    g_autofree char *expected = on_disk();
    must(aj_checkpoint_store_flush(store, NULL));

    gint64 size = size_of("objects");
    write_noise("new", 0, 20000);
    aj_checkpoint_free(take(AJ_CHECKPOINT_TIMER, "run"));
    age_files();

    /* One page never reached the disk, though those after it did. */
    must(aj_fd_write_at(store->pack->fd, zeros, sizeof zeros, size + 8192));
    must(aj_pack_save_state(store->pack));
    g_strlcpy(store->pack->index.state.boot, "earlier", sizeof store->pack->index.state.boot);
    must(aj_pack_index_save(&store->pack->index));

    reopen();
    expect_new_one_is_whole();
    expect_holds(synced, expected);
}

TEST(a_full_disk_or_a_kill_in_any_write_leaves_the_store_usable)
{
    make_some_files();
    g_autoptr(AjCheckpoint) first = take(AJ_CHECKPOINT_START, "run");
    g_autofree char *expected = on_disk();

    for (int round = 0; round < 12; round++) {
        gint64 size = size_of("objects");
        rlim_t limit = size + g_rand_int_range(random_source, 0, 2 * MEGABYTE);
        gboolean is_kill = round % 2;

        write_noise("big", 0, 2 * MEGABYTE);
        pid_t child = fork();
        if (child == 0) {
            GError *error = NULL;

            signal(SIGXFSZ, is_kill ? _exit : SIG_IGN);
            setrlimit(RLIMIT_FSIZE, &(struct rlimit){ limit, limit });
            _exit(try_take((AjTakeRequest){ 0 }, NULL, &error) != NULL ||
                  strstr(error->message, "make room") == NULL);
        }
        expect_exit(child, is_kill ? W_EXITCODE(SIGXFSZ, 0) : 0);
        assert_true(is_kill || size_of("objects") == size);
        assert_int_equal(count_listed(), 1 + round);
        expect_holds(first, expected);
        expect_new_one_is_whole();
    }
}

TEST(a_trim_frees_the_oldest_and_keeps_what_is_needed)
{
    static const struct {
        const char *run;
        AjCheckpointKind kind;
        gboolean is_needed;
    } rows[] = {
        { "", AJ_CHECKPOINT_UNDO, FALSE },        { "old", AJ_CHECKPOINT_START, FALSE },
        { "live", AJ_CHECKPOINT_WATCHED, TRUE },  { "live", AJ_CHECKPOINT_START, TRUE },
        { "old", AJ_CHECKPOINT_END, FALSE },      { "last", AJ_CHECKPOINT_WATCHED, TRUE },
        { "last", AJ_CHECKPOINT_START, TRUE },    { "last", AJ_CHECKPOINT_TIMER, FALSE },
        { "last", AJ_CHECKPOINT_COMMAND, FALSE }, { "last", AJ_CHECKPOINT_END, TRUE },
    };
    g_autoptr(GPtrArray) live = g_ptr_array_new();
    g_autoptr(GPtrArray) expected = g_ptr_array_new_with_free_func(g_free);

    g_ptr_array_add(live, "live");
    for (gsize i = 0; i < G_N_ELEMENTS(rows); i++) {
        write_noise("file", 0, MEGABYTE);
        aj_checkpoint_free(take(rows[i].kind, rows[i].run));
        g_ptr_array_insert(expected, 0, on_disk());
    }

    g_autoptr(AjCheckpointStore) reader = open_store(project, NULL);
    g_autoptr(GPtrArray) all = aj_checkpoint_list(reader, project, NULL);
    must(aj_checkpoint_store_trim(store, 11 * MEGABYTE, live, NULL));
    assert_int_equal(count_listed(), 10);
    must(aj_checkpoint_store_trim(store, 8 * MEGABYTE, live, NULL));
    assert_in_range(size_of("objects") + size_of("index"), 6 * MEGABYTE, 8 * MEGABYTE);
    g_autoptr(GPtrArray) most = aj_checkpoint_list(store, project, NULL);
    assert_int_equal(((AjCheckpoint *)most->pdata[1])->kind, AJ_CHECKPOINT_COMMAND);

    must(aj_checkpoint_store_trim(store, 1, live, NULL));
    g_autoptr(GPtrArray) kept = aj_checkpoint_list(store, project, NULL);
    assert_int_equal(kept->len, 5);
    for (guint i = 0, next = 0; i < all->len; i++) {
        if (!rows[all->len - 1 - i].is_needed)
            continue;
        assert_string_equal(((AjCheckpoint *)kept->pdata[next])->id,
                            ((AjCheckpoint *)all->pdata[i])->id);
        expect_holds(kept->pdata[next++], expected->pdata[i]);
    }

    /* A process that listed them earlier can still read them all, even after it has written. */
    aj_checkpoint_store_free(store);
    store = g_steal_pointer(&reader);
    expect_new_one_is_whole();
    for (guint i = 0; i < all->len; i++)
        expect_holds(all->pdata[i], expected->pdata[i]);
}

TEST(a_removed_worktree_does_not_outlast_the_limit)
{
    g_autofree char *main_checkout = g_strdup(project);

    aj_checkpoint_free(take(AJ_CHECKPOINT_START, "run"));
    g_free(project);
    project = g_build_filename(scratch, "tree", NULL);
    make_directory(project);
    write_noise("../tree/file", 0, MEGABYTE);
    aj_checkpoint_free(take(AJ_CHECKPOINT_START, "other"));
    must(aj_checkpoint_store_trim(store, 1, NULL, NULL));
    assert_int_equal(count_listed(), 1);

    shell("rm -r ../tree");
    must(aj_checkpoint_store_trim(store, 1, NULL, NULL));
    assert_int_equal(store->loaded->len, 1);
    assert_string_equal(aj_checkpoint_at(store, 0)->project, main_checkout);
}

TEST(the_guards_old_checkpoints_do_not_pile_up)
{
    g_autoptr(GPtrArray) live = g_ptr_array_new();

    g_ptr_array_add(live, "live");
    aj_checkpoint_free(take(AJ_CHECKPOINT_WATCHED, "live"));
    aj_checkpoint_free(take(AJ_CHECKPOINT_TIMER, "over"));
    for (int i = 0; i < 600; i++) {
        aj_checkpoint_free(take(AJ_CHECKPOINT_WATCHED, "over"));
        must(aj_checkpoint_store_trim(store, G_MAXINT64, live, NULL));
    }

    g_autoptr(GPtrArray) list = aj_checkpoint_list(store, project, NULL);
    assert_in_range(list->len, 52, 250);
    assert_string_equal(((AjCheckpoint *)list->pdata[list->len - 1])->run, "live");
    assert_int_equal(((AjCheckpoint *)list->pdata[list->len - 2])->kind, AJ_CHECKPOINT_TIMER);
}

/* Its chunks are large enough for reflinks, where the file system has them. */
TEST(a_large_file_comes_back_whole_after_a_trim)
{
    write_noise("large", 70 * MEGABYTE + 1, 3 * MEGABYTE);
    aj_checkpoint_free(take(AJ_CHECKPOINT_TIMER, "run"));
    write_noise("large", 70 * MEGABYTE + 1, 2 * MEGABYTE);

    g_autoptr(AjCheckpoint) checkpoint = take(AJ_CHECKPOINT_START, "run");
    g_autofree char *expected = on_disk();
    write_noise("large", 72 * MEGABYTE, MEGABYTE);
    must(aj_checkpoint_store_trim(store, 1, NULL, NULL));
    assert_int_equal(count_listed(), 1);
    expect_holds(checkpoint, expected);
}

/* Works in a project of its own, with the parent's store. */
static gboolean write_and_check(int number)
{
    g_autofree char *name = g_strdup_printf("%d", number);

    project = g_build_filename(project, name, NULL);
    g_rand_set_seed(random_source, number);
    for (int round = 0; round < 30; round++) {
        GError *error = NULL;

        for (int i = 0; i < 20; i++) {
            g_autofree char *path = g_strdup_printf("%s/%d", name, i);

            write_noise(path, 0, 3000);
        }

        g_autoptr(AjCheckpoint) checkpoint = try_take((AjTakeRequest){ 0 }, NULL, &error);
        g_autofree char *expected = on_disk();
        g_autofree char *saved = checkpoint == NULL ? NULL : in_checkpoint(checkpoint, &error);
        if (g_strcmp0(saved, expected) != 0 ||
            (number == 0 && !aj_checkpoint_store_trim(store, MEGABYTE, NULL, NULL)))
            return FALSE;
    }
    return TRUE;
}

TEST(writers_and_a_trim_work_side_by_side)
{
    pid_t children[3];

    shell("mkdir 0 1 2");
    for (int i = 0; i < 3; i++)
        if ((children[i] = fork()) == 0)
            _exit(!write_and_check(i));
    for (int i = 0; i < 3; i++)
        expect_exit(children[i], 0);
    expect_new_one_is_whole();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(a_checkpoint_is_chosen_by_its_id),
        store_test(only_a_real_worktree_shares_the_store),
        store_test(a_store_is_removed_only_when_old_and_without_a_project),
        store_test(damage_gives_an_error_or_the_truth_and_the_next_checkpoint_is_whole),
        store_test(a_newer_format_is_refused),
        store_test(after_a_power_cut_nothing_relies_on_what_was_not_synced),
        store_test(a_full_disk_or_a_kill_in_any_write_leaves_the_store_usable),
        store_test(a_trim_frees_the_oldest_and_keeps_what_is_needed),
        store_test(a_removed_worktree_does_not_outlast_the_limit),
        store_test(the_guards_old_checkpoints_do_not_pile_up),
        store_test(a_large_file_comes_back_whole_after_a_trim),
        store_test(writers_and_a_trim_work_side_by_side),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

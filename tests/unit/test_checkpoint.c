/* What a checkpoint holds, and what it leaves out. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "checkpoint_fixture.h"
#include "common/fd.h"
#include "common/tree.h"

#define TAG "Signature: 8a477f597d28d172789f06886806bc55\n"

static AjEntry entry_of(const AjCheckpoint *checkpoint, const char *relative)
{
    g_autofree char *path = g_build_filename(project, relative, NULL);
    g_autoptr(GError) error = NULL;
    AjEntry entry;

    expect(aj_checkpoint_find_entry(store, checkpoint, path, &entry, &error), "%s", error->message);
    return entry;
}

static void change_at_random(void)
{
    static const char *const names[] = { "a", "a.b", "a b", "\xff\n", "-", ".git" };
    static const int sizes[] = { 0, 1, 4096, 32768, 32769, 65536, 200000 };
    g_autofree char *path =
        g_build_filename(PICK(random_source, names), g_rand_boolean(random_source) ? NULL : "a",
                         g_rand_boolean(random_source) ? NULL : PICK(random_source, names), NULL);
    const char *other = PICK(random_source, names);
    g_autofree char *parent = g_path_get_dirname(path);
    aj_autofd int directory = aj_tree_open(AT_FDCWD, parent, O_PATH);
    g_autofree char *name = g_path_get_basename(path);
    int ignored = 0;

    /* Many of these fail, since something else is in the way. */
    switch (g_rand_int_range(random_source, 0, 12)) {
    case 0:
        ignored = aj_tree_remove(directory, name);
        break;
    case 1:
        ignored = symlinkat(other, directory, name);
        break;
    case 2:
        ignored = linkat(AT_FDCWD, other, directory, name, 0);
        break;
    case 3:
        ignored = renameat(directory, name, AT_FDCWD, other);
        break;
    case 4:
        ignored = mkfifoat(directory, name, 0600);
        break;
    case 5:
        ignored = chmod(path, 0700 | g_rand_int_range(random_source, 0, 0100));
        break;
    case 6:
        ignored = truncate(path, PICK(random_source, sizes));
        break;
    case 7:
    case 8:
        ignored = mkdirat(directory, name, 0700);
        break;
    default:
        write_noise(path, PICK(random_source, sizes), PICK(random_source, sizes));
    }
    (void)ignored;
}

TEST(every_checkpoint_gives_back_its_tree)
{
    g_autoptr(GPtrArray) expected = g_ptr_array_new_with_free_func(g_free);

    for (int round = 0; round < 60; round++) {
        for (int i = 0; i < 8; i++)
            change_at_random();
        aj_checkpoint_free(take(AJ_CHECKPOINT_TIMER, "run"));
        g_ptr_array_insert(expected, 0, on_disk());
    }

    reopen();
    g_autoptr(GPtrArray) list = aj_checkpoint_list(store, project, NULL);
    assert_int_equal(list->len, expected->len);
    for (guint i = 0; i < list->len; i++)
        expect_holds(list->pdata[i], expected->pdata[i]);
}

static void note_bytes(G_GNUC_UNUSED guint files, gint64 bytes, gpointer data)
{
    *(gint64 *)data = bytes;
}

static gint64 bytes_read_by_a_take(void)
{
    gint64 bytes = 0;

    aj_checkpoint_free(take_with((AjTakeRequest){ .progress = note_bytes, .data = &bytes }, NULL));
    return bytes;
}

TEST(only_a_file_that_was_old_and_is_unchanged_is_not_read)
{
    write_noise("big", 0, 2 * MEGABYTE + 1);
    assert_true(bytes_read_by_a_take() > MEGABYTE);
    assert_true(bytes_read_by_a_take() > MEGABYTE);
    age_files();
    assert_int_equal(bytes_read_by_a_take(), 0);

    age_files();
    shell("touch -r big ../time; printf x | dd of=big conv=notrunc status=none; "
          "touch -r ../time big; mkdir new");
    expect_new_one_is_whole();
}

static void expect_the_end_to_see_a_mapped_write(gboolean looks_older_than_the_run)
{
    make_file("mapped", "old");

    aj_autofd int fd = open("mapped", O_RDWR);
    volatile char *bytes = mmap(NULL, 3, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    g_autoptr(AjCheckpoint) start = take(AJ_CHECKPOINT_START, "run");

    must(bytes != MAP_FAILED);
    bytes[0] = bytes[0];
    aj_checkpoint_free(take(AJ_CHECKPOINT_TIMER, "run"));
    age_files();
    start->time += looks_older_than_the_run ? G_GINT64_CONSTANT(60000000000) : 0;
    bytes[0] = 'O';
    munmap((char *)bytes, 3);

    g_autoptr(AjCheckpoint) end =
        take_with((AjTakeRequest){ .about.kind = AJ_CHECKPOINT_END, .also_cover = start }, NULL);
    g_autofree char *expected = on_disk();
    expect_holds(end, expected);
}

TEST(the_end_of_a_run_sees_writes_that_left_the_times_alone)
{
    expect_the_end_to_see_a_mapped_write(FALSE);

    g_free(project);
    project = g_mkdtemp(g_strdup("/dev/shm/agentjail-unit-XXXXXX"));
    must(project != NULL && chdir(project) == 0);
    expect_the_end_to_see_a_mapped_write(TRUE);
    must(aj_tree_remove(AT_FDCWD, project));
}

TEST(an_edit_or_a_copy_costs_only_what_is_new)
{
    write_noise("big", 0, 5 * MEGABYTE);
    aj_checkpoint_free(take(AJ_CHECKPOINT_START, "run"));

    gint64 before = size_of("objects");
    shell("{ head -c 1000000 big; echo inserted; tail -c +1000001 big; } >edited; cp big copy");
    expect_new_one_is_whole();
    assert_in_range(size_of("objects") - before, 1, MEGABYTE / 8);
}

TEST(holes_cost_nothing_and_stay)
{
    const gint64 size = G_GINT64_CONSTANT(200) << 30;
    aj_autofd int copy = open("../copy", O_RDWR | O_CREAT, 0600);
    char found[4] = "";
    struct stat status;

    shell("truncate -s 100G sparse; printf abc >>sparse; truncate -s 200G sparse");
    g_autoptr(AjCheckpoint) checkpoint = take(AJ_CHECKPOINT_START, "run");
    AjEntry entry = entry_of(checkpoint, "sparse");
    assert_in_range(size_of("objects"), 1, MEGABYTE / 8);

    must(aj_checkpoint_write_file(store, &entry, copy, NULL) && fstat(copy, &status) == 0);
    must(aj_fd_read_at(copy, found, 3, size / 2));
    assert_string_equal(found, "abc");
    assert_true(status.st_size == size && status.st_blocks < 64);

    g_autoptr(GError) error = NULL;
    assert_null(aj_checkpoint_read_file(store, &entry, MEGABYTE, &error));
    assert_int_equal(error->code, EFBIG);
}

static void note_unsaved(const char *path, AjUnsaved why, gpointer text)
{
    g_string_append_printf(text, "%s:%d ", path + strlen(project) + 1, why);
}

static void expect_unsaved(AjTakeRequest request, const char *roots, const char *expected)
{
    /* The second time, the answers come from the store. */
    for (int i = 0; i < 2; i++) {
        g_autoptr(AjCheckpoint) checkpoint = take_with(request, roots);
        g_autoptr(GString) text = g_string_new(NULL);

        must(aj_checkpoint_find_unsaved(store, checkpoint, note_unsaved, text, NULL));
        expect_text("what is left out", text->str, expected);
    }
}

TEST(only_what_is_ignored_untracked_and_rebuilt_is_left_out)
{
    static const char *const files[] = {
        "node_modules/x/a", "target/tracked",  "kept/node_modules/a",        "ignored/notes",
        "ignored/target/a", "nested/target/a", "own/node_modules/.git/HEAD", "tagged-unignored/a",
    };

    for (gsize i = 0; i < G_N_ELEMENTS(files); i++)
        make_file(files[i], "text");
    make_file(".gitignore", "node_modules/\n/target\nignored\n*.iso\n");
    make_file("kept/.gitignore", "!node_modules\n");
    make_file("cache/.gitignore", "*\n");
    make_file("cache/CACHEDIR.TAG", TAG);
    make_file("tagged-unignored/CACHEDIR.TAG", TAG);
    make_file("ignored/false/CACHEDIR.TAG", "Some other text, as long as the signature is.");
    shell("git init -q; git init -q nested; mkdir .git/refs/heads/node_modules; "
          "git add -f target/tracked; truncate -s 257M big.iso big.bin");

    const char *all = "big.iso:2 cache:1 ignored/target:1 node_modules:1 ";
    expect_unsaved((AjTakeRequest){ 0 }, NULL, all);
    expect_unsaved((AjTakeRequest){ 0 }, "node_modules/x/a", "node_modules:1 ");
    expect_unsaved((AjTakeRequest){ .about.kind = AJ_CHECKPOINT_WATCHED },
                   "node_modules/x/a big.iso", "");

    g_autoptr(AjCheckpoint) start = take(AJ_CHECKPOINT_START, "run");
    shell("echo '*' >>.gitignore; git add -f node_modules; git update-index --split-index");
    expect_unsaved((AjTakeRequest){ .also_cover = start }, NULL,
                   "big.iso:2 cache:1 ignored/target:1 ");
    expect_unsaved((AjTakeRequest){ 0 }, NULL,
                   "big.bin:2 big.iso:2 cache:1 ignored/target:1 kept/node_modules:1 "
                   "tagged-unignored:1 ");

    make_file(".git/index", "damaged");
    expect_unsaved((AjTakeRequest){ 0 }, NULL, "");
}

TEST(without_a_repository_only_what_is_surely_rebuilt_is_left_out)
{
    make_file("node_modules/a", "");
    make_file("target/a", "");
    make_file("env/pyvenv.cfg", "");
    make_file("pyvenv.cfg", "");
    make_file("rust/.gitignore", "target\n");
    make_file("rust/target/a", "");
    expect_unsaved((AjTakeRequest){ 0 }, NULL, "env:1 node_modules:1 rust/target:1 ");
}

TEST(what_cannot_be_read_is_named)
{
    shell("mkdir closed listable; touch listable/a secret; chmod 0 closed secret; "
          "chmod 400 listable");
    expect_unsaved((AjTakeRequest){ 0 }, NULL, "closed:3 listable:3 secret:3 ");
    shell("chmod 700 *");
    expect_new_one_is_whole();

    shell("mkdir -p $(yes d | head -600 | tr '\\n' /)");
    g_autoptr(AjCheckpoint) checkpoint = take(AJ_CHECKPOINT_START, "run");
    g_autoptr(GString) text = g_string_new(NULL);
    must(aj_checkpoint_find_unsaved(store, checkpoint, note_unsaved, text, NULL));
    assert_true(g_str_has_suffix(text->str, "/d/d:3 "));
}

TEST(the_store_does_not_save_itself)
{
    g_free(project);
    project = g_strdup(scratch);
    expect_unsaved((AjTakeRequest){ 0 }, NULL, ".local/share/agentjail/checkpoints:3 ");
}

TEST(a_partial_checkpoint_holds_only_its_roots)
{
    const AjTakeRequest request = { .about.kind = AJ_CHECKPOINT_COMMAND, .only_if_changed = TRUE };

    shell("mkdir a ../outside; touch a/x a/y a.b ../outside/secret; ln -s ../outside link");
    g_autoptr(AjCheckpoint) start = take(AJ_CHECKPOINT_START, "run");
    gint64 size = size_of("objects");
    g_autoptr(AjCheckpoint) same = take_with(request, "a/x missing gone/too link/secret");
    assert_string_equal(same->id, start->id);
    assert_int_equal(size_of("objects"), size);

    make_file("a/x", "new");
    g_autoptr(AjCheckpoint) partial = take_with(request, "a.b a/x link/secret");
    g_autoptr(AjCheckpoint) again = take_with(request, "a/x");
    assert_string_equal(again->id, partial->id);
    assert_int_equal(entry_of(partial, "a/x").size, 3);
    assert_true(S_ISREG(entry_of(partial, "a.b").mode));
    assert_int_equal(entry_of(partial, "a/y").mode, 0);
    assert_int_equal(entry_of(partial, "link/secret").mode, 0);

    shell("rm -r a");
    aj_checkpoint_free(take_with(request, "a/x"));
    aj_checkpoint_free(aj_checkpoint_take_like(store, start, AJ_CHECKPOINT_UNDO, TRUE, NULL));
    assert_int_equal(count_listed(), 3);
}

TEST(files_may_change_while_they_are_read)
{
    int stop[2];

    must(pipe2(stop, O_NONBLOCK) == 0);
    pid_t child = fork();
    if (child == 0) {
        close(stop[1]);
        while (read(stop[0], &(char){ 0 }, 1) != 0)
            change_at_random();
        _exit(0);
    }
    close(stop[0]);
    for (int round = 0; round < 100; round++) {
        g_autoptr(AjCheckpoint) checkpoint = take(AJ_CHECKPOINT_TIMER, "run");

        assert_true(S_ISDIR(entry_of(checkpoint, "").mode));
    }
    close(stop[1]);
    expect_exit(child, 0);
    expect_new_one_is_whole();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(every_checkpoint_gives_back_its_tree),
        store_test(only_a_file_that_was_old_and_is_unchanged_is_not_read),
        store_test(the_end_of_a_run_sees_writes_that_left_the_times_alone),
        store_test(an_edit_or_a_copy_costs_only_what_is_new),
        store_test(holes_cost_nothing_and_stay),
        store_test(only_what_is_ignored_untracked_and_rebuilt_is_left_out),
        store_test(without_a_repository_only_what_is_surely_rebuilt_is_left_out),
        store_test(what_cannot_be_read_is_named),
        store_test(the_store_does_not_save_itself),
        store_test(a_partial_checkpoint_holds_only_its_roots),
        store_test(files_may_change_while_they_are_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "checkpoint/pack_recovery.h"
#include "checkpoint/store.h"
#include "checkpoint/take.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"
#include "support.h"

#define TAG "Signature: 8a477f597d28d172789f06886806bc55\n"
#define must(condition) expect(condition, "%s: %s", #condition, g_strerror(errno))
#define MEGABYTE (1L << 20)

static AjStore home;
static AjCheckpointStore *store;
static char *project;
static GRand *random_source;

static AjCheckpointStore *open_store(const char *path, const char *common_directory)
{
    g_autoptr(GError) error = NULL;
    AjCheckpointStore *opened = aj_checkpoint_store_open(&home, path, common_directory, &error);

    expect(opened != NULL, "%s", error->message);
    return opened;
}

static void reopen(void)
{
    aj_checkpoint_store_free(store);
    store = open_store(project, NULL);
}

static int enter(void **state)
{
    if (scratch_enter(state) < 0)
        return -1;
    aj_store_init(&home, scratch, (char *[]){ NULL });
    project = g_build_filename(scratch, "shop", NULL);
    random_source = seeded_random();
    make_directory(project);
    reopen();
    return chdir(project);
}

static int leave(void **state)
{
    g_clear_pointer(&store, aj_checkpoint_store_free);
    g_clear_pointer(&project, g_free);
    g_rand_free(random_source);
    aj_store_clear(&home);
    return scratch_leave(state);
}

static void shell(const char *command)
{
    const char *arguments[] = { "/bin/sh", "-ec", command, NULL };
    const char *environment[] = { "PATH=/usr/bin:/bin", NULL };
    int status;

    expect(g_spawn_sync(NULL, (char **)arguments, (char **)environment, 0, NULL, NULL, NULL, NULL,
                        &status, NULL) &&
               status == 0,
           "%s failed", command);
}

static void write_noise(const char *path, gint64 offset, gsize length)
{
    g_autofree guint32 *noise = g_new(guint32, length / 4 + 1);
    aj_autofd int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0600);

    for (gsize i = 0; i <= length / 4; i++)
        noise[i] = g_rand_int(random_source);
    if (fd >= 0)
        must(aj_fd_write_at(fd, noise, length, offset));
}

/* `roots` are relative to the project and separated by spaces, or NULL for all of it. */
static AjCheckpoint *try_take(AjTakeRequest request, const char *roots, GError **error)
{
    static const char *const rebuilt[] = { "node_modules", "target", NULL };
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) names = g_strsplit(roots == NULL ? "." : roots, " ", -1);

    for (char **name = names; *name != NULL; name++)
        g_ptr_array_add(paths, g_canonicalize_filename(*name, project));
    request.about.project = project;
    request.about.roots = paths;
    request.about.is_partial = roots != NULL;
    request.rebuilt_names = rebuilt;
    return aj_checkpoint_take(store, &request, error);
}

static AjCheckpoint *take_with(AjTakeRequest request, const char *roots)
{
    g_autoptr(GError) error = NULL;
    AjCheckpoint *checkpoint = try_take(request, roots, &error);

    expect(checkpoint != NULL, "%s", error->message);
    return checkpoint;
}

static AjCheckpoint *take(AjCheckpointKind kind, const char *run)
{
    return take_with((AjTakeRequest){ .about = { .kind = kind, .run = (char *)run } }, NULL);
}

static AjEntry entry_of(const AjCheckpoint *checkpoint, const char *relative)
{
    g_autofree char *path = g_build_filename(project, relative, NULL);
    g_autoptr(GError) error = NULL;
    AjEntry entry;

    expect(aj_checkpoint_find_entry(store, checkpoint, path, &entry, &error), "%s", error->message);
    return entry;
}

static void describe(GString *text, const char *name, mode_t mode, const GString *content)
{
    AjObjectId id = { 0 };

    if (content != NULL)
        aj_object_hash(AJ_OBJECT_DATA, content->str, content->len, &id);
    g_string_append_printf(text, "%s %o %" G_GINT64_MODIFIER "x\n", name, mode,
                           aj_pack_object_key(&id));
}

static void describe_disk(GString *text, const char *path)
{
    aj_autofd int fd = aj_tree_open(AT_FDCWD, path, O_PATH);
    g_autoptr(GPtrArray) names = aj_tree_list(fd);

    for (guint i = 0; i < names->len; i++) {
        g_autofree char *child = g_build_filename(path, names->pdata[i], NULL);
        g_autofree char *target = g_file_read_link(child, NULL);
        struct stat status;

        must(lstat(child, &status) == 0);
        g_autoptr(GString) content = target != NULL ? g_string_new(target)
                                     : S_ISREG(status.st_mode)
                                         ? aj_tree_read(AT_FDCWD, child, G_MAXINT)
                                         : NULL;
        describe(text, names->pdata[i], status.st_mode, content);
        if (S_ISDIR(status.st_mode))
            describe_disk(text, child);
    }
    g_string_append(text, "end\n");
}

static char *on_disk(void)
{
    GString *text = g_string_new(NULL);

    describe_disk(text, project);
    return g_string_free(text, FALSE);
}

/* Files are written out and read back, as `undo` would leave them. */
static gboolean describe_saved(GString *text, const AjEntry *directory, GError **error)
{
    g_autoptr(GArray) entries = aj_checkpoint_read_directory(store, directory, error);

    for (guint i = 0; entries != NULL && i < entries->len; i++) {
        const AjEntry *entry = &g_array_index(entries, AjEntry, i);
        aj_autofd int fd = open(scratch, O_TMPFILE | O_RDWR, 0600);
        g_autoptr(GString) content = NULL;

        if (S_ISREG(entry->mode) && aj_checkpoint_write_file(store, entry, fd, error))
            content = aj_fd_read_all(fd, G_MAXINT);
        else if (S_ISLNK(entry->mode))
            content = aj_checkpoint_read_file(store, entry, PATH_MAX, error);
        describe(text, entry->name, entry->mode, content);
        if (*error != NULL || (S_ISDIR(entry->mode) && !describe_saved(text, entry, error)))
            return FALSE;
    }
    g_string_append(text, "end\n");
    return entries != NULL;
}

static char *in_checkpoint(const AjCheckpoint *checkpoint, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    AjEntry top;

    return aj_checkpoint_find_entry(store, checkpoint, project, &top, error) &&
                   describe_saved(text, &top, error)
               ? g_strdup(text->str)
               : NULL;
}

static void expect_holds(const AjCheckpoint *checkpoint, const char *expected)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *saved = in_checkpoint(checkpoint, &error);

    expect(saved != NULL, "%s", error->message);
    expect_text(checkpoint->id, saved, expected);
}

static void expect_new_one_is_whole(void)
{
    g_autoptr(AjCheckpoint) checkpoint = take(AJ_CHECKPOINT_START, "new");
    g_autofree char *expected = on_disk();

    expect_holds(checkpoint, expected);
}

static char *pack_file(const char *name)
{
    return g_build_filename(aj_checkpoint_store_directory(store), "pack", name, NULL);
}

static gint64 size_of(const char *name)
{
    g_autofree char *path = pack_file(name);
    struct stat status;

    must(stat(path, &status) == 0);
    return status.st_size;
}

static guint count_listed(void)
{
    g_autoptr(GPtrArray) list = aj_checkpoint_list(store, project, NULL);

    return list->len;
}

/* Makes the newest checkpoint count as a cache, as if the files were a minute old by then. */
static void age_files(void)
{
    must(aj_checkpoint_store_refresh(store, NULL));

    AjCheckpoint *later = aj_checkpoint_copy(aj_checkpoint_at(store, store->loaded->len - 1));
    later->time += G_GINT64_CONSTANT(60000000000);
    aj_checkpoint_free(aj_checkpoint_record(store->pack, later, FALSE, NULL));
    aj_checkpoint_free(later);
    must(aj_pack_commit(store->pack, NULL));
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
    shell("git init -q; git -c user.name=a -c user.email=a@a commit -q --allow-empty -m a; "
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

static void expect_exit(pid_t child, int expected)
{
    int status;

    must(waitpid(child, &status, 0) == child);
    assert_int_equal(status, expected);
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

#define store_test(name) cmocka_unit_test_setup_teardown(name, enter, leave)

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
        store_test(files_may_change_while_they_are_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

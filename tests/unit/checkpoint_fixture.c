#include "checkpoint_fixture.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "checkpoint/pack_recovery.h"
#include "checkpoint/store.h"
#include "common/fd.h"
#include "common/tree.h"

AjStore home;
AjCheckpointStore *store;
char *project;
GRand *random_source;

AjCheckpointStore *open_store(const char *path, const char *common_directory)
{
    g_autoptr(GError) error = NULL;
    AjCheckpointStore *opened = aj_checkpoint_store_open(&home, path, common_directory, &error);

    expect(opened != NULL, "%s", error->message);
    return opened;
}

void reopen(void)
{
    aj_checkpoint_store_free(store);
    store = open_store(project, NULL);
}

int enter(void **state)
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

int leave(void **state)
{
    g_clear_pointer(&store, aj_checkpoint_store_free);
    g_clear_pointer(&project, g_free);
    g_rand_free(random_source);
    aj_store_clear(&home);
    return scratch_leave(state);
}

void shell(const char *command)
{
    const char *arguments[] = { "/bin/sh", "-ec", command, NULL };
    const char *environment[] = { "PATH=/usr/bin:/bin", NULL };
    int status;

    expect(g_spawn_sync(NULL, (char **)arguments, (char **)environment, 0, NULL, NULL, NULL, NULL,
                        &status, NULL) &&
               status == 0,
           "%s failed", command);
}

void write_noise(const char *path, gint64 offset, gsize length)
{
    g_autofree guint32 *noise = g_new(guint32, length / 4 + 1);
    aj_autofd int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0600);

    for (gsize i = 0; i <= length / 4; i++)
        noise[i] = g_rand_int(random_source);
    if (fd >= 0)
        must(aj_fd_write_at(fd, noise, length, offset));
}

AjCheckpoint *try_take(AjTakeRequest request, const char *roots, GError **error)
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

AjCheckpoint *take_with(AjTakeRequest request, const char *roots)
{
    g_autoptr(GError) error = NULL;
    AjCheckpoint *checkpoint = try_take(request, roots, &error);

    expect(checkpoint != NULL, "%s", error->message);
    return checkpoint;
}

AjCheckpoint *take(AjCheckpointKind kind, const char *run)
{
    return take_with((AjTakeRequest){ .about = { .kind = kind, .run = (char *)run } }, NULL);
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

char *on_disk(void)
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

char *in_checkpoint(const AjCheckpoint *checkpoint, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    AjEntry top;

    return aj_checkpoint_find_entry(store, checkpoint, project, &top, error) &&
                   describe_saved(text, &top, error)
               ? g_strdup(text->str)
               : NULL;
}

void expect_holds(const AjCheckpoint *checkpoint, const char *expected)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *saved = in_checkpoint(checkpoint, &error);

    expect(saved != NULL, "%s", error->message);
    expect_text(checkpoint->id, saved, expected);
}

void expect_new_one_is_whole(void)
{
    g_autoptr(AjCheckpoint) checkpoint = take(AJ_CHECKPOINT_START, "new");
    g_autofree char *expected = on_disk();

    expect_holds(checkpoint, expected);
}

char *pack_file(const char *name)
{
    return g_build_filename(aj_checkpoint_store_directory(store), "pack", name, NULL);
}

gint64 size_of(const char *name)
{
    g_autofree char *path = pack_file(name);
    struct stat status;

    must(stat(path, &status) == 0);
    return status.st_size;
}

guint count_listed(void)
{
    g_autoptr(GPtrArray) list = aj_checkpoint_list(store, project, NULL);

    return list->len;
}

void age_files(void)
{
    must(aj_checkpoint_store_refresh(store, NULL));

    AjCheckpoint *later = aj_checkpoint_copy(aj_checkpoint_at(store, store->loaded->len - 1));
    later->time += G_GINT64_CONSTANT(60000000000);
    aj_checkpoint_free(aj_checkpoint_record(store->pack, later, FALSE, NULL));
    aj_checkpoint_free(later);
    must(aj_pack_commit(store->pack, NULL));
}

void expect_exit(pid_t child, int expected)
{
    int status;

    must(waitpid(child, &status, 0) == child);
    assert_int_equal(status, expected);
}

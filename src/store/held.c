#include "store/held.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "store/record.h"
#include "store/saved_files.h"

#define CHANGE_FORMAT "(^ay^ay^ay^ayuu^ay^ay)"
#define LIST_TYPE "a(ayayayayuuayay)"

enum {
    HELD_FORMAT = 1,
    MAX_HASHED_BYTES = 64 << 20,
};

static const AjRecordVersion versions[] = { { "(uay" LIST_TYPE ")", NULL } };

static void change_free(gpointer data)
{
    AjHeldChange *change = data;

    g_free(change->name);
    g_free(change->path);
    g_free(change->run);
    g_free(change->note);
    g_free(change->digests[AJ_HELD_BASE]);
    g_free(change->digests[AJ_HELD_WANTED]);
    g_free(change);
}

void aj_held_free(AjHeld *held)
{
    aj_fd_clear(&held->lock);
    g_free(held->directory);
    g_ptr_array_unref(held->changes);
    g_ptr_array_unref(held->removed);
    g_free(held);
}

static gboolean load(AjHeld *held, GError **error)
{
    g_autofree char *lock = g_build_filename(held->directory, "lock", NULL);

    held->lock = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (held->lock < 0 || TEMP_FAILURE_RETRY(flock(held->lock, LOCK_EX)) < 0)
        return aj_fail_errno(error, "cannot lock %s", lock);

    g_autoptr(GError) failure = NULL;
    g_autoptr(GVariant) record = aj_record_load(held->directory, "list", versions, &failure);

    if (record == NULL)
        return failure->code == ENOENT || aj_fail(error, "%s", failure->message);

    g_autoptr(GVariant) list = g_variant_get_child_value(record, 2);
    for (gsize i = 0; i < g_variant_n_children(list); i++) {
        AjHeldChange *change = g_new(AjHeldChange, 1);

        g_variant_get_child(list, i, CHANGE_FORMAT, &change->name, &change->path, &change->run,
                            &change->note, &change->kind, &change->state,
                            &change->digests[AJ_HELD_BASE], &change->digests[AJ_HELD_WANTED]);
        g_ptr_array_add(held->changes, change);
    }
    return TRUE;
}

AjHeld *aj_held_open(const AjStore *store, const char *project, gboolean to_add, GError **error)
{
    g_autofree char *name = aj_store_name_for_path(project);
    g_autofree char *relative = g_build_filename("projects", name, "held-1", NULL);
    g_autofree char *path = g_build_filename(store->paths[AJ_STORE_STATE], relative, NULL);
    g_autoptr(AjHeld) held = g_new(AjHeld, 1);

    *held = (AjHeld){ .store = store,
                      .project = project,
                      .changes = g_ptr_array_new_with_free_func(change_free),
                      .removed = g_ptr_array_new_with_free_func(change_free),
                      .lock = -1 };
    if (!to_add && access(path, F_OK) < 0)
        return g_steal_pointer(&held);
    held->directory = aj_store_make(store, AJ_STORE_STATE, relative, error);
    return held->directory != NULL && load(held, error) ? g_steal_pointer(&held) : NULL;
}

char *aj_held_file(const AjHeld *held, const AjHeldChange *change, AjHeldSide side)
{
    return g_strdup_printf("%s/%s.%s", held->directory, change->name,
                           side == AJ_HELD_BASE ? "base" : "wanted");
}

gboolean aj_held_save(AjHeld *held, GError **error)
{
    GVariantBuilder list;

    if (held->directory == NULL)
        return TRUE;
    g_variant_builder_init(&list, G_VARIANT_TYPE(LIST_TYPE));
    for (guint i = 0; i < held->changes->len; i++) {
        const AjHeldChange *change = held->changes->pdata[i];

        g_variant_builder_add(&list, CHANGE_FORMAT, change->name, change->path, change->run,
                              change->note, change->kind, change->state,
                              change->digests[AJ_HELD_BASE], change->digests[AJ_HELD_WANTED]);
    }
    if (!aj_record_save(held->directory, "list",
                        g_variant_new("(u^ay" LIST_TYPE ")", HELD_FORMAT, held->project, &list),
                        error))
        return FALSE;

    for (guint i = 0; i < held->removed->len * 2; i++) {
        g_autofree char *file = aj_held_file(held, held->removed->pdata[i / 2], i % 2);

        aj_tree_remove(AT_FDCWD, file);
    }
    g_ptr_array_set_size(held->removed, 0);
    return TRUE;
}

AjHeldChange *aj_held_find(const AjHeld *held, const char *path)
{
    for (guint i = held->changes->len; i > 0; i--)
        if (strcmp(((const AjHeldChange *)held->changes->pdata[i - 1])->path, path) == 0)
            return held->changes->pdata[i - 1];
    return NULL;
}

/* A change is named after the time at which it was held, in nanoseconds. */
AjHeldChange *aj_held_append(AjHeld *held, const char *run, AjHeldKind kind, const char *path)
{
    static gint64 last;
    gint64 now = g_get_real_time() * 1000;
    AjHeldChange *change = g_new(AjHeldChange, 1);

    last = MAX(last + 1, now);
    *change = (AjHeldChange){ .name = g_strdup_printf("%" G_GINT64_FORMAT, last),
                              .path = g_strdup(path),
                              .run = g_strdup(run),
                              .note = g_strdup(""),
                              .kind = kind,
                              .digests = { g_strdup(""), g_strdup("") } };
    g_ptr_array_add(held->changes, change);
    return change;
}

void aj_held_append_quarantined(AjHeld *held, const char *run, const char *path)
{
    AjHeldChange *change = aj_held_append(held, run, AJ_HELD_QUARANTINED, path);

    aj_held_set_digest(change, AJ_HELD_WANTED, g_strdup("?"));
    change->state = AJ_HELD_MOVING;
}

void aj_held_remove(AjHeld *held, AjHeldChange *change)
{
    guint index;

    if (g_ptr_array_find(held->changes, change, &index))
        g_ptr_array_add(held->removed, g_ptr_array_steal_index(held->changes, index));
}

/* If the file cannot be kept there, it stays in this directory. */
void aj_held_retire(AjHeld *held, AjHeldChange *change)
{
    AjSavedFiles replaced = { held->store, change->run, AJ_SAVED_REPLACED };
    g_autofree char *file = aj_held_file(held, change, AJ_HELD_WANTED);

    if (faccessat(AT_FDCWD, file, F_OK, AT_SYMLINK_NOFOLLOW) < 0 ||
        aj_saved_files_take_from(&replaced, change->path, file, NULL))
        aj_held_remove(held, change);
    else
        g_ptr_array_remove(held->changes, change);
}

static gboolean write_version(const AjHeld *held, AjHeldChange *change, AjHeldSide side,
                              AjHeldVersion version)
{
    g_autofree char *file = aj_held_file(held, change, side);
    aj_autofd int directory = open(held->directory, O_PATH | O_CLOEXEC);

    if (version.mode != 0 &&
        !(S_ISLNK(version.mode)
              ? symlink(version.content->str, file) == 0
              : aj_tree_replace(directory, strrchr(file, '/') + 1, version.mode & ACCESSPERMS,
                                aj_tree_fill_from_text, version.content)))
        return FALSE;
    aj_held_set_digest(change, side, aj_held_digest(file, G_CHECKSUM_SHA256));
    return TRUE;
}

gboolean aj_held_add(AjHeld *held, const char *run, AjHeldKind kind, const char *path,
                     AjHeldVersion base, AjHeldVersion wanted, const char *note, GError **error)
{
    AjHeldChange *earlier = aj_held_find(held, path);
    AjHeldChange *change = aj_held_append(held, run, kind, path);

    g_free(change->note);
    change->note = g_strdup(note != NULL ? note : "");
    if (!write_version(held, change, AJ_HELD_BASE, base) ||
        !write_version(held, change, AJ_HELD_WANTED, wanted)) {
        aj_fail_errno(error, "cannot write in %s", held->directory);
        aj_held_remove(held, change);
        return FALSE;
    }

    if (earlier == NULL)
        return TRUE;
    if (strcmp(earlier->digests[AJ_HELD_WANTED], change->digests[AJ_HELD_WANTED]) == 0 &&
        strcmp(earlier->digests[AJ_HELD_BASE], change->digests[AJ_HELD_BASE]) == 0)
        aj_held_remove(held, change);
    else if (kind != AJ_HELD_STRIPPED)
        aj_held_retire(held, earlier);
    return TRUE;
}

gboolean aj_held_drop_since(const AjStore *store, const char *project, gint64 since,
                            const GPtrArray *paths, GError **error)
{
    g_autoptr(AjHeld) held = aj_held_open(store, project, FALSE, error);

    if (held == NULL)
        return FALSE;
    for (guint i = held->changes->len; i > 0; i--) {
        AjHeldChange *change = held->changes->pdata[i - 1];

        if (g_ascii_strtoll(change->name, NULL, 10) >= since &&
            (paths == NULL || paths->len == 0 || aj_path_find_above(paths, change->path) >= 0))
            aj_held_retire(held, change);
    }
    return aj_held_save(held, error);
}

GHashTable *aj_held_list_runs(const AjStore *store)
{
    g_autofree char *path = g_build_filename(store->paths[AJ_STORE_STATE], "projects", NULL);
    g_autoptr(GDir) projects = g_dir_open(path, 0, NULL);
    GHashTable *runs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

    for (const char *name; projects != NULL && (name = g_dir_read_name(projects)) != NULL;) {
        g_autofree char *directory = g_build_filename(path, name, "held-1", NULL);
        g_autofree char *real = realpath(directory, NULL);
        g_autoptr(GVariant) record =
            real == NULL ? NULL : aj_record_load(real, "list", versions, NULL);
        g_autoptr(GVariantIter) changes = NULL;
        const char *project;
        char *run;

        if (record != NULL)
            g_variant_get(record, "(u^&ay" LIST_TYPE ")", NULL, &project, &changes);
        while (changes != NULL && g_variant_iter_next(changes, CHANGE_FORMAT, NULL, NULL, &run,
                                                      NULL, NULL, NULL, NULL, NULL))
            g_hash_table_insert(runs, run, g_strdup(project));
    }
    return runs;
}

char *aj_held_digest(const char *path, GChecksumType type)
{
    aj_autofd int fd = aj_tree_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW);
    char target[PATH_MAX];
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 || S_ISDIR(status.st_mode))
        return g_strdup("");

    gssize length = S_ISLNK(status.st_mode) ? readlinkat(fd, "", target, sizeof target) : -1;
    g_autoptr(GString) content = length > 0 ? g_string_new_len(target, length)
                                            : aj_tree_read(AT_FDCWD, path, MAX_HASHED_BYTES);
    if (content == NULL)
        return g_strdup_printf("?%" G_GUINT64_FORMAT, (guint64)status.st_ino);

    g_autofree char *header = g_strdup_printf("blob %zu", content->len);
    g_string_prepend_len(content, header, (gssize)strlen(header) + 1);

    g_autofree char *hash = g_compute_checksum_for_string(type, content->str, (gssize)content->len);
    return g_strdup_printf("%o %s", status.st_mode & (S_IFMT | ACCESSPERMS), hash);
}

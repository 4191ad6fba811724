#include "guard/git_copies.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"
#include "guard/git_copy.h"
#include "secrets/table.h"
#include "store/record.h"

#define COPIES_TYPE "a(aya(ayay))"
#define RECORD_SUFFIX ".notes"

enum {
    NOTES_FORMAT = 1,
    SETTLE_MS = 10, /* one git command often writes the config several times */
    RETRY_MS = 250,
};

static const AjRecordVersion versions[] = { { "(u" COPIES_TYPE ")", NULL } };

struct AjGitCopies {
    AjGitHolder holder;
    char *directory; /* of all runs' copies and records; NULL if there is none */
    char *record;    /* its name in that directory */
    GPtrArray *all;
    AjDirectoryWatch *watch;
    guint timer;
    gboolean has_dropped; /* the record names a copy that is gone */
};

const char *aj_git_copy_recall(const AjGitCopy *copy, const char *name)
{
    const char *text = g_hash_table_lookup(copy->notes, name);

    return text != NULL ? text : "";
}

void aj_git_copy_note(AjGitCopy *copy, const char *name, const char *text)
{
    copy->has_new_notes |= strcmp(aj_git_copy_recall(copy, name), text) != 0;
    g_hash_table_insert(copy->notes, g_strdup(name), g_strdup(text));
}

AjHeld *aj_git_holder_open(AjGitHolder *holder, GError **error)
{
    if (holder->held == NULL)
        holder->held = aj_held_open(holder->store, holder->project, TRUE, error);
    return holder->held;
}

static const AjGitCopyKind *kind_of(const AjGitCopy *copy)
{
    return g_str_has_suffix(copy->host_path, "/hooks") ? &aj_hooks_copy : &aj_config_copy;
}

static void copy_free(gpointer data)
{
    AjGitCopy *copy = data;

    g_free(copy->host_path);
    g_free(copy->jail_path);
    g_hash_table_unref(copy->notes);
    g_hash_table_unref(copy->own);
    g_free(copy);
}

void aj_git_copies_free(AjGitCopies *copies)
{
    g_clear_handle_id(&copies->timer, g_source_remove);
    g_ptr_array_unref(copies->all);
    g_free(copies->directory);
    g_free(copies->record);
    g_free(copies);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjGitCopies, aj_git_copies_free)

static AjGitCopies *copies_new(const AjStore *store, const char *project, const char *run)
{
    g_autofree char *path = g_build_filename(store->paths[AJ_STORE_STATE], "git-copies", NULL);
    AjGitCopies *copies = g_new(AjGitCopies, 1);

    *copies = (AjGitCopies){ .holder = { .store = store, .project = project, .run = run },
                             .directory = realpath(path, NULL),
                             .record = g_strconcat(run, RECORD_SUFFIX, NULL),
                             .all = g_ptr_array_new_with_free_func(copy_free) };
    return copies;
}

static AjGitCopy *add_copy(AjGitCopies *copies, const char *host_path)
{
    g_autofree char *name = aj_git_copy_name(host_path);
    AjGitCopy *copy = g_new(AjGitCopy, 1);

    *copy = (AjGitCopy){
        .host_path = g_strdup(host_path),
        .jail_path = g_build_filename(copies->directory, copies->holder.run, name, NULL),
        .project = copies->holder.project,
        .notes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .own = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    g_ptr_array_add(copies->all, copy);
    return copy;
}

static void pack_note(gpointer name, gpointer text, gpointer builder)
{
    g_variant_builder_add(builder, "(^ay^ay)", name, text);
}

/* The record has to outlast only a kill, so no start waits for the disk. */
static gboolean save_notes(AjGitCopies *copies)
{
    g_auto(GVariantBuilder) list = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE(COPIES_TYPE));
    gboolean has_changed = copies->has_dropped;

    copies->has_dropped = FALSE;
    for (guint i = 0; i < copies->all->len; i++) {
        AjGitCopy *copy = copies->all->pdata[i];
        GVariantBuilder notes;

        g_variant_builder_init(&notes, G_VARIANT_TYPE("a(ayay)"));
        g_hash_table_foreach(copy->notes, pack_note, &notes);
        g_variant_builder_add(&list, "(^aya(ayay))", copy->host_path, &notes);
        has_changed |= copy->has_new_notes;
        copy->has_new_notes = FALSE;
    }
    if (!has_changed)
        return TRUE;

    g_autoptr(GString) record = aj_record_pack(g_variant_new(versions->type, NOTES_FORMAT, &list));
    aj_autofd int directory = aj_tree_open(AT_FDCWD, copies->directory, O_PATH);

    return aj_tree_replace(directory, copies->record, S_IRUSR | S_IWUSR, aj_tree_fill_lazily,
                           record);
}

/* Copies without a record hold no change that is not kept elsewhere. */
static void remove_if_settled(const char *top, const char *run)
{
    g_autofree char *record = g_strconcat(run, RECORD_SUFFIX, NULL);
    g_autofree char *path = g_build_filename(top, run, NULL);

    if (!aj_tree_has(top, record))
        aj_tree_remove(AT_FDCWD, path);
}

static gboolean has_copies(const AjPlan *plan)
{
    return (plan->features & AJ_HAS_MOUNTS) && aj_layout_has_git_copies(plan->layout);
}

gboolean aj_git_copies_make_directory(const AjStore *store, const char *run, const AjPlan *plan,
                                      AjGitCopiesDirectory *directory, GError **error)
{
    if (!has_copies(plan))
        return TRUE;

    g_autofree char *top = aj_store_make(store, AJ_STORE_STATE, "git-copies", error);
    if (top == NULL)
        return FALSE;

    /* With no other run alive, a directory without a record is what a kill has left. */
    aj_autofd int lock = aj_tree_open(AT_FDCWD, top, O_RDONLY | O_DIRECTORY);
    g_autoptr(GPtrArray) left = flock(lock, LOCK_EX | LOCK_NB) == 0 ? aj_tree_list(lock) : NULL;

    for (guint i = 0; left != NULL && i < left->len; i++)
        if (!g_str_has_suffix(left->pdata[i], RECORD_SUFFIX))
            remove_if_settled(top, left->pdata[i]);
    if (TEMP_FAILURE_RETRY(flock(lock, LOCK_SH)) < 0)
        return aj_fail_errno(error, "cannot lock %s", top);
    if (mkdirat(lock, run, S_IRWXU) < 0)
        return aj_fail_errno(error, "cannot write in %s", top);
    *directory = (AjGitCopiesDirectory){ g_build_filename(top, run, NULL), aj_fd_steal(&lock) };
    return TRUE;
}

void aj_git_copies_remove_directory(AjGitCopiesDirectory *directory)
{
    g_autofree char *path = g_steal_pointer(&directory->path);

    if (path == NULL)
        return;

    g_autofree char *top = g_path_get_dirname(path);
    remove_if_settled(top, strrchr(path, '/') + 1);
    aj_fd_clear(&directory->lock);
}

static gboolean is_copy_of(gconstpointer copy, gconstpointer path)
{
    return strcmp(((const AjGitCopy *)copy)->host_path, path) == 0;
}

static gboolean add_missing(AjGitCopies *copies, const AjRunContext *run, GError **error)
{
    const GPtrArray *mounts = run->plan->layout->mounts;
    g_autoptr(AjHeld) held = NULL;

    for (guint i = 0; i < mounts->len; i++) {
        const AjMount *mount = mounts->pdata[i];

        if (!aj_mount_is_git_copy(mount) ||
            g_ptr_array_find_with_equal_func(copies->all, mount->path, is_copy_of, NULL))
            continue;
        if (held == NULL &&
            (held = aj_held_open(run->store, copies->holder.project, FALSE, error)) == NULL)
            return FALSE;

        AjGitCopy *copy = add_copy(copies, mount->path);

        /* In a running jail, the copy is filled before its mount is made. */
        if (mount->kind == AJ_MOUNT_GIT_HOOKS)
            mkdir(copy->jail_path, S_IRWXU);
        copy->run = run;
        copy->has_new_notes = TRUE;
        if (!kind_of(copy)->seed(copy, held, error)) {
            g_ptr_array_remove(copies->all, copy);
            return FALSE;
        }
    }
    return TRUE;
}

AjGitCopies *aj_git_copies_new(const AjRunContext *run, GError **error)
{
    g_autoptr(AjGitCopies) copies =
        copies_new(run->store, run->plan->policy->context->project, run->id);

    if (!has_copies(run->plan))
        return g_steal_pointer(&copies);
    if (copies->directory == NULL) {
        aj_fail_errno(error, "cannot find the jail's copies of git's files");
        return NULL;
    }
    return add_missing(copies, run, error) ? g_steal_pointer(&copies) : NULL;
}

gboolean aj_git_copies_begin(AjGitCopies *copies, GError **error)
{
    return save_notes(copies) || aj_fail_errno(error, "cannot write in %s", copies->directory);
}

void aj_git_copies_watch(AjGitCopies *copies, AjDirectoryWatch *watch)
{
    copies->watch = watch;
    aj_git_copies_merge_soon(copies);
}

static gboolean merge_all(gpointer data)
{
    AjGitCopies *copies = data;
    gboolean done = TRUE;

    for (guint i = 0; i < copies->all->len; i++) {
        AjGitCopy *copy = copies->all->pdata[i];

        /* Each time, since there may be new directories. */
        if (copies->watch != NULL)
            kind_of(copy)->watch(copy, copies->watch);
        done &= kind_of(copy)->merge(copy);
    }
    /* With older notes, a recovery only takes more for the jail's changes. */
    save_notes(copies);
    copies->timer = done ? 0 : g_timeout_add(RETRY_MS, merge_all, copies);
    return G_SOURCE_REMOVE;
}

void aj_git_copies_merge_soon(AjGitCopies *copies)
{
    if (copies->timer == 0 && copies->all->len > 0)
        copies->timer = g_timeout_add(SETTLE_MS, merge_all, copies);
}

/* Returns FALSE if the copy has changes that are kept nowhere else. */
static gboolean finish_copy(AjGitCopies *copies, AjGitCopy *copy, AjReportFunc report)
{
    AjGitHolder *holder = &copies->holder;
    g_autoptr(GError) error = NULL;

    holder->report = report;

    gboolean done = kind_of(copy)->finish(copy, holder, &error) &&
                    (holder->held == NULL || aj_held_save(holder->held, &error));

    g_clear_pointer(&holder->held, aj_held_free);
    if (done)
        return TRUE;

    g_autofree char *what =
        g_strdup_printf("did not get the jail's changes: %s; the jail's version is in %s",
                        error->message, copy->jail_path);
    report.tell(copy->host_path, what, report.data);
    return FALSE;
}

gboolean aj_git_copies_follow(AjGitCopies *copies, const AjRunContext *run, GError **error)
{
    if (has_copies(run->plan) && !has_copies(run->plan->start))
        return aj_fail_not_live(error, "it has no place for copies of git's settings and hooks");
    return add_missing(copies, run, error) && aj_git_copies_begin(copies, error);
}

void aj_git_copies_drop_revoked(AjGitCopies *copies, const AjPlan *plan, AjReportFunc report)
{
    for (guint i = copies->all->len; i-- > 0;) {
        AjGitCopy *copy = copies->all->pdata[i];
        g_autofree char *directory = g_path_get_dirname(copy->host_path);
        const AjMount *around = aj_layout_lookup(plan->layout, directory);
        gboolean is_seen = around->kind == AJ_MOUNT_HOST;

        /* A config's copy passes changes on to the user's file, so it lasts only with writing. */
        if (aj_mount_is_git_copy(aj_layout_lookup(plan->layout, copy->host_path)) ||
            (kind_of(copy) == &aj_config_copy ? aj_mount_is_writable_host(around) : is_seen) ||
            !finish_copy(copies, copy, report))
            continue;
        if (!is_seen)
            aj_secret_table_forget(copy->run->secrets, copy->host_path);
        aj_tree_remove(AT_FDCWD, copy->jail_path);
        g_ptr_array_remove_index(copies->all, i);
        copies->has_dropped = TRUE;
    }
    save_notes(copies);
}

void aj_git_copies_finish(AjGitCopies *copies, AjReportFunc report)
{
    gboolean is_needed = FALSE;

    g_clear_handle_id(&copies->timer, g_source_remove);
    copies->watch = NULL;
    for (guint i = 0; i < copies->all->len; i++)
        is_needed |= !finish_copy(copies, copies->all->pdata[i], report);

    if (copies->directory != NULL && !is_needed) {
        g_autofree char *record = g_build_filename(copies->directory, copies->record, NULL);

        unlink(record);
    }
}

static void unpack_copies(AjGitCopies *copies, GVariant *record)
{
    g_autoptr(GVariant) list = g_variant_get_child_value(record, 1);

    for (gsize i = 0; i < g_variant_n_children(list); i++) {
        g_autoptr(GVariantIter) notes = NULL;
        g_autofree char *path = NULL;
        char *name;
        char *text;

        g_variant_get_child(list, i, "(^aya(ayay))", &path, &notes);

        AjGitCopy *copy = add_copy(copies, path);
        while (g_variant_iter_next(notes, "(^ay^ay)", &name, &text))
            g_hash_table_insert(copy->notes, name, text);
    }
}

void aj_git_copies_recover(const AjStore *store, const char *project, const char *run,
                           AjReportFunc report)
{
    g_autoptr(AjGitCopies) copies = copies_new(store, project, run);
    g_autoptr(GError) error = NULL;

    if (copies->directory == NULL)
        return;

    g_autoptr(GVariant) record =
        aj_record_load(copies->directory, copies->record, versions, &error);

    if (record != NULL) {
        unpack_copies(copies, record);
        aj_git_copies_finish(copies, report);
    } else if (error->code != ENOENT) {
        g_autofree char *what =
            g_strconcat("holds the jail's git settings and hooks, since ", error->message, NULL);

        report.tell(copies->directory, what, report.data);
    }
    remove_if_settled(copies->directory, run);
}

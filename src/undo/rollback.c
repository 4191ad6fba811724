#include "undo/rollback.h"

#include "changes/compare.h"

enum {
    MAX_BYTES = 512 << 20,
};

typedef struct {
    const AjRollback *rollback;
    const AjCheckpoint *checkpoint;
    char *directory;
    AjRefs *refs;
} SavedRefs;

static void saved_refs_free(gpointer data)
{
    SavedRefs *saved = data;

    aj_refs_free(saved->refs);
    g_free(saved->directory);
    g_free(saved);
}

static void note_free(gpointer data)
{
    AjUndoNote *note = data;

    g_free(note->path);
    g_free(note->text);
    g_free(note);
}

AjRollback *aj_rollback_new(AjCheckpointStore *store, const AjCheckpoint *target,
                            GPtrArray *history, GError **error)
{
    g_autoptr(AjRollback) rollback = g_new(AjRollback, 1);

    *rollback = (AjRollback){
        .store = store,
        .target = target,
        .history = history,
        .gaps = g_ptr_array_new(),
        .refs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, saved_refs_free),
        .notes = g_ptr_array_new_with_free_func(note_free),
    };
    rollback->changes =
        aj_changes_from_checkpoint(store, target, AJ_AFTER, aj_rollback_now(rollback), NULL, error);
    return rollback->changes != NULL ? g_steal_pointer(&rollback) : NULL;
}

void aj_rollback_free(AjRollback *rollback)
{
    g_clear_pointer(&rollback->changes, aj_changes_free);
    g_ptr_array_unref(rollback->history);
    g_ptr_array_unref(rollback->gaps);
    g_hash_table_unref(rollback->refs);
    g_ptr_array_unref(rollback->notes);
    g_free(rollback);
}

guint aj_rollback_target_index(const AjRollback *rollback)
{
    guint index = 0;

    g_ptr_array_find(rollback->history, rollback->target, &index);
    return index;
}

GError **aj_rollback_error(const AjRollback *rollback)
{
    GError **error = &rollback->changes->saved->error;

    return *error == NULL ? error : NULL;
}

AjEntry aj_rollback_find(const AjRollback *rollback, const AjCheckpoint *checkpoint,
                         const char *path)
{
    AjEntry entry;

    return aj_checkpoint_find_entry(rollback->store, checkpoint, path, &entry,
                                    aj_rollback_error(rollback))
               ? entry
               : (AjEntry){ 0 };
}

GString *aj_rollback_read(const AjRollback *rollback, const AjCheckpoint *checkpoint,
                          const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    AjEntry entry = aj_rollback_find(rollback, checkpoint, path);

    if (!S_ISREG(entry.mode) || entry.unsaved != AJ_SAVED || entry.size > MAX_BYTES)
        return NULL;
    return aj_checkpoint_read_file(rollback->store, &entry, MAX_BYTES, aj_rollback_error(rollback));
}

static GString *read_for_refs(const char *path, gconstpointer data)
{
    const SavedRefs *saved = data;

    return aj_rollback_read(saved->rollback, saved->checkpoint, path, NULL);
}

AjRefs *aj_rollback_refs(const AjRollback *rollback, const AjCheckpoint *checkpoint,
                         const char *git_directory)
{
    g_autofree char *key = g_strdup_printf("%p%s", (const void *)checkpoint, git_directory);
    SavedRefs *saved = g_hash_table_lookup(rollback->refs, key);

    if (saved == NULL) {
        saved = g_new(SavedRefs, 1);
        *saved = (SavedRefs){ rollback, checkpoint, g_strdup(git_directory), NULL };
        saved->refs = aj_refs_new(saved->directory, saved->directory, read_for_refs, saved);
        g_hash_table_insert(rollback->refs, g_steal_pointer(&key), saved);
    }
    return saved->refs;
}

AjChange *aj_rollback_include(AjRollback *rollback, const char *path)
{
    AjChange *change = aj_changes_find(rollback->changes, path, NULL);

    if (change != NULL)
        return change;

    g_autofree char *above = g_path_get_dirname(path);
    AjChange *parent = aj_rollback_include(rollback, above);

    change = aj_changes_include(rollback->changes, parent, path + strlen(above) + 1);
    change->kind = parent->kind;
    change->git_path =
        parent->git_path == NULL ? NULL : change->path + (parent->git_path - parent->path);
    return change;
}

void aj_rollback_write(AjRollback *rollback, const char *directory, const char *name, GString *text)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    AjChange *change = aj_rollback_include(rollback, path);
    g_autoptr(GString) present = aj_change_read(change, AJ_BEFORE, MAX_BYTES);

    change->content = text;
    change->differs =
        !S_ISREG(change->before.mode) || present == NULL || !g_string_equal(present, text);
    if (!S_ISREG(change->after.mode))
        change->after.mode = S_ISREG(change->before.mode) ? change->before.mode : S_IFREG | 0644;
    /* The directories above it may be missing from the target. */
    for (AjChange *above = change->parent; above->after.mode == 0; above = above->parent) {
        above->differs = !S_ISDIR(above->before.mode);
        above->after.mode = above->differs ? S_IFDIR | 0755 : above->before.mode;
    }
}

void aj_rollback_note(AjRollback *rollback, const char *path, gboolean is_failure,
                      const char *format, ...)
{
    AjUndoNote note = { g_strdup(path), NULL, is_failure };
    va_list arguments;

    va_start(arguments, format);
    note.text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_ptr_array_add(rollback->notes, g_memdup2(&note, sizeof note));
}

void aj_rollback_leave_to_user(AjRollback *rollback, AjChange *change)
{
    const AjChange *parent = change->parent;

    change->conflict = change->before.mode == 0  ? "removed"
                       : change->after.mode == 0 ? "created or changed"
                                                 : "changed";
    aj_change_leave_out(change, NULL);
    rollback->has_users_changes = TRUE;
    /* One line does for a directory that came or went with all its files. */
    if (parent == NULL || parent->conflict == NULL ||
        S_ISDIR(parent->before.mode) == S_ISDIR(parent->after.mode))
        aj_rollback_note(rollback, change->path, TRUE,
                         "%s was %s after the run ended, and is left alone", change->label,
                         change->conflict);
}

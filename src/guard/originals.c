#include "guard/originals.h"

#include <fcntl.h>
#include <unistd.h>

#include "checkpoint/take.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "git/repository.h"
#include "store/held.h"
#include "store/live.h"

enum {
    MAX_COMPARED_BYTES = 1 << 20,
};

typedef struct {
    GHashTable *partial; /* path → the newest checkpoint that has it as a root */
    const AjCheckpoint *whole;
} Layers;

struct AjOriginals {
    const AjStore *store;
    const AjInventory *inventory;
    AjCheckpointStore *checkpoints;
    GPtrArray *all;
    GPtrArray *copies;
    GHashTable *watched; /* NULL until all this is loaded */
    Layers own;
    Layers bases;
};

AjOriginals *aj_originals_new(const AjStore *store, const AjInventory *inventory)
{
    return g_memdup2(&(AjOriginals){ .store = store, .inventory = inventory }, sizeof(AjOriginals));
}

void aj_originals_free(AjOriginals *originals)
{
    g_clear_pointer(&originals->own.partial, g_hash_table_unref);
    g_clear_pointer(&originals->bases.partial, g_hash_table_unref);
    g_clear_pointer(&originals->watched, g_hash_table_unref);
    g_clear_pointer(&originals->copies, g_ptr_array_unref);
    g_clear_pointer(&originals->all, g_ptr_array_unref);
    g_clear_pointer(&originals->checkpoints, aj_checkpoint_store_free);
    g_free(originals);
}

static const AjCheckpoint *find_checkpoint(const GPtrArray *all, const char *id)
{
    for (guint i = 0; i < all->len; i++)
        if (strcmp(((const AjCheckpoint *)all->pdata[i])->id, id) == 0)
            return all->pdata[i];
    return NULL;
}

static Layers load_layers(const GPtrArray *all, const GPtrArray *ids)
{
    Layers layers = { g_hash_table_new(g_str_hash, g_str_equal), NULL };

    for (guint i = 0; all != NULL && i < ids->len; i++) {
        const AjCheckpoint *checkpoint = find_checkpoint(all, ids->pdata[i]);

        if (checkpoint != NULL && !checkpoint->is_partial)
            layers.whole = checkpoint;
        for (guint j = 0;
             checkpoint != NULL && checkpoint->is_partial && j < checkpoint->roots->len; j++)
            g_hash_table_insert(layers.partial, checkpoint->roots->pdata[j], (gpointer)checkpoint);
    }
    return layers;
}

/* If the store is damaged or trimmed, the originals are unknown. */
static void load(AjOriginals *originals)
{
    const AjInventory *inventory = originals->inventory;
    GPtrArray *const *lists = inventory->lists;

    if (originals->watched != NULL)
        return;
    originals->watched = g_hash_table_new(g_str_hash, g_str_equal);
    originals->copies = g_ptr_array_new_with_free_func((GDestroyNotify)g_variant_unref);
    for (guint i = 0; i < lists[AJ_LIST_WATCHED]->len; i++)
        g_hash_table_add(originals->watched, lists[AJ_LIST_WATCHED]->pdata[i]);

    if (lists[AJ_LIST_CHECKPOINTS]->len + lists[AJ_LIST_BASES]->len > 0)
        originals->checkpoints =
            aj_checkpoint_store_find(originals->store, inventory->project, NULL);
    if (originals->checkpoints != NULL)
        originals->all = aj_checkpoint_list(originals->checkpoints, inventory->project, NULL);
    originals->own = load_layers(originals->all, lists[AJ_LIST_CHECKPOINTS]);
    originals->bases = load_layers(originals->all, lists[AJ_LIST_BASES]);
}

static AjOriginal find_in(const AjOriginals *originals, const Layers *layers, const char *path)
{
    const AjCheckpoint *checkpoint = g_hash_table_lookup(layers->partial, path);
    AjOriginal found = { 0 };

    if (checkpoint == NULL)
        checkpoint = layers->whole;
    found.is_known =
        checkpoint != NULL && aj_path_find_above(checkpoint->roots, path) >= 0 &&
        aj_checkpoint_find_entry(originals->checkpoints, checkpoint, path, &found.entry, NULL) &&
        found.entry.unsaved == AJ_SAVED;
    if (found.is_known && (S_ISREG(found.entry.mode) || S_ISLNK(found.entry.mode)))
        return found;
    /* A pipe or a socket cannot be made again. */
    found.is_known &= found.entry.mode == 0 || S_ISDIR(found.entry.mode);
    found.entry.mode = 0;
    return found;
}

AjOriginal aj_originals_find(AjOriginals *originals, const char *path)
{
    GVariant *copies = originals->inventory->copies;

    load(originals);
    for (gsize i = 0; i < g_variant_n_children(copies); i++) {
        AjOriginal found = { 0 };
        const char *name;

        g_variant_get_child(copies, i, "(^&ayu@ayb)", &name, NULL, NULL, NULL);
        if (strcmp(name, path) != 0)
            continue;
        g_variant_get_child(copies, i, "(^&ayu@ayb)", NULL, &found.entry.mode, &found.copy,
                            &found.is_known);
        g_ptr_array_add(originals->copies, found.copy);
        return found.is_known ? found : (AjOriginal){ 0 };
    }

    AjOriginal found = find_in(originals, &originals->own, path);
    /* A whole checkpoint may have left out the directory of a file that existed. */
    if (found.entry.mode == 0 && !g_hash_table_contains(originals->own.partial, path))
        found.is_known = !g_hash_table_contains(originals->watched, path);
    return found;
}

AjOriginal aj_originals_find_base(AjOriginals *originals, const char *path)
{
    AjOriginal own = aj_originals_find(originals, path);
    gint64 since = originals->inventory->busy_since;

    return since == G_MAXINT64 || (own.entry.mode != 0 && own.entry.changed < since)
               ? own
               : find_in(originals, &originals->bases, path);
}

GString *aj_originals_read(AjOriginals *originals, const AjOriginal *original, gsize limit,
                           GError **error)
{
    return original->copy != NULL
               ? g_string_new_len(g_variant_get_data(original->copy),
                                  (gssize)g_variant_get_size(original->copy))
               : aj_checkpoint_read_file(originals->checkpoints, &original->entry, limit, error);
}

gboolean aj_originals_differs(AjOriginals *originals, const AjOriginal *original, const char *path)
{
    struct stat now = aj_tree_look(path);

    if (now.st_mode != original->entry.mode || now.st_size != original->entry.size ||
        aj_nanoseconds(&now.st_ctim) != original->entry.changed)
        return TRUE;

    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, path, MAX_COMPARED_BYTES);
    g_autoptr(GString) before =
        text == NULL ? NULL : aj_originals_read(originals, original, MAX_COMPARED_BYTES, NULL);
    return before != NULL && !g_string_equal(text, before);
}

gboolean aj_originals_is_out_of_place(AjOriginals *originals, const char *path)
{
    load(originals);

    const AjCheckpoint *start = originals->own.whole;
    AjOriginal then = find_in(originals, &originals->own, path);
    gboolean differs =
        start != NULL && then.is_known && aj_originals_differs(originals, &then, path);
    /* This comes last, since the user may write meanwhile. */
    struct stat now = aj_tree_look(path);

    return differs && now.st_mode != 0 && aj_nanoseconds(&now.st_ctim) < start->time;
}

static gboolean write_file(AjOriginals *originals, const AjOriginal *original, const char *file,
                           GError **error)
{
    const AjEntry *entry = &original->entry;
    g_autoptr(GString) content = original->copy != NULL || S_ISLNK(entry->mode)
                                     ? aj_originals_read(originals, original, PATH_MAX, error)
                                     : NULL;

    if (S_ISLNK(entry->mode))
        return content != NULL &&
               (symlink(content->str, file) == 0 || aj_fail_errno(error, "cannot write %s", file));

    aj_autofd int fd = open(file, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0 || fchmod(fd, entry->mode & ACCESSPERMS) < 0 ||
        (content != NULL && !aj_fd_write_all(fd, content->str, content->len)))
        return aj_fail_errno(error, "cannot write %s", file);
    return content != NULL || aj_checkpoint_write_file(originals->checkpoints, entry, fd, error);
}

char *aj_originals_write(AjOriginals *originals, const AjOriginal *original, const char *file,
                         GError **error)
{
    if (original->entry.mode == 0 || write_file(originals, original, file, error))
        return aj_held_digest(file, G_CHECKSUM_SHA256);
    unlink(file);
    return NULL;
}

char *aj_originals_take(const AjStore *store, const AjInventory *inventory, GPtrArray *paths,
                        GError **error)
{
    g_autofree char *common = *inventory->git_directory == '\0'
                                  ? NULL
                                  : aj_repository_common_directory(inventory->git_directory);
    g_autoptr(AjCheckpointStore) checkpoints =
        aj_checkpoint_store_open(store, inventory->project, common, error);
    AjTakeRequest request = { .about = { .kind = AJ_CHECKPOINT_WATCHED,
                                         .detail = "",
                                         .run = inventory->run,
                                         .project = inventory->project,
                                         .git_directory = inventory->git_directory,
                                         .common_directory = common != NULL ? common : "",
                                         .roots = paths,
                                         .is_partial = TRUE },
                              .only_if_changed = TRUE };
    g_autoptr(AjCheckpoint) taken =
        checkpoints == NULL ? NULL : aj_checkpoint_take(checkpoints, &request, error);
    g_autoptr(GPtrArray) live = taken == NULL ? NULL : aj_live_runs(store);

    /* This drops only the guard's own old checkpoints. A limit on size is for runs that take
     * others. */
    if (taken != NULL)
        aj_checkpoint_store_trim(checkpoints, G_MAXINT64, live, NULL);
    return taken == NULL ? NULL : g_strdup(taken->id);
}

/* Frees disk by copying what is still wanted into a new pack. */
#include <fcntl.h>
#include <sys/file.h>

#include "checkpoint/content.h"
#include "checkpoint/listing.h"
#include "checkpoint/pack_recovery.h"
#include "checkpoint/store.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"

enum {
    /* An object's share of the index, at most. */
    INDEX_BYTES = 32,
    CHECKPOINT_WEIGHT = 64 << 10,
    MIN_WEIGHT = 8 << 20,
    KEPT_WATCHED = 50,
};

typedef enum {
    NEEDLESS,
    WANTED, /* while there is room */
    NEEDED,
} Worth;

/* The records that are to be copied. */
typedef struct {
    AjPack *pack;
    GArray *offsets; /* in the order in which they were found */
    GHashTable *seen_offsets;
    GHashTable *seen_listings;
    gint64 bytes;
    gboolean has_lost;
} Marks;

/* Each checkpoint counts for more than its bytes, since it makes every listing slower. */
static gint64 weight(gint64 bytes, guint checkpoints)
{
    return bytes + (gint64)checkpoints * CHECKPOINT_WEIGHT;
}

static Marks marks_new(AjPack *pack)
{
    return (Marks){ .pack = pack,
                    .offsets = g_array_new(FALSE, FALSE, sizeof(gint64)),
                    .seen_offsets = g_hash_table_new(NULL, NULL),
                    .seen_listings = aj_object_set_new() };
}

static void marks_clear(Marks *marks)
{
    g_array_unref(marks->offsets);
    g_hash_table_unref(marks->seen_offsets);
    g_hash_table_unref(marks->seen_listings);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Marks, marks_clear)

static void mark_offset(Marks *marks, gint64 offset, gsize length)
{
    g_array_append_val(marks->offsets, offset);
    marks->bytes += (gint64)(sizeof(AjObjectHeader) + length + INDEX_BYTES);
}

static void mark_content(Marks *marks, const AjObjectId *id, gboolean may_be_list)
{
    AjObjectHeader header;
    gint64 offset = aj_pack_find(marks->pack, id, &header);

    /* The index may be at fault. Reading the object repairs it. */
    if (offset == 0) {
        g_autoptr(GString) data = g_string_new(NULL);

        if (aj_pack_get(marks->pack, id, &(AjObjectKind){ 0 }, data, NULL))
            offset = aj_pack_find(marks->pack, id, &header);
    }
    marks->has_lost |= offset == 0;
    if (offset == 0 || !g_hash_table_add(marks->seen_offsets, GSIZE_TO_POINTER(offset)))
        return;
    mark_offset(marks, offset, header.padding + header.length);
    if (header.kind != AJ_OBJECT_CHUNKS || !may_be_list)
        return;

    g_autoptr(GString) list = g_string_new(NULL);
    if (!aj_pack_read(marks->pack, offset, &header, list))
        return;
    for (gsize at = 0; at + sizeof(AjChunk) <= list->len; at += sizeof(AjChunk)) {
        AjChunk chunk;

        memcpy(&chunk, list->str + at, sizeof chunk);
        if (!aj_chunk_is_hole(&chunk))
            mark_content(marks, &chunk.id, FALSE);
    }
}

static void mark_entry(Marks *marks, const AjEntry *entry)
{
    g_auto(AjListing) listing = { 0 };

    if (entry->unsaved != AJ_SAVED ||
        !(S_ISREG(entry->mode) || S_ISLNK(entry->mode) || S_ISDIR(entry->mode)))
        return;
    mark_content(marks, &entry->content, TRUE);
    if (!S_ISDIR(entry->mode) ||
        !g_hash_table_add(marks->seen_listings, g_memdup2(&entry->content, sizeof(AjObjectId))))
        return;
    if (!aj_listing_read(marks->pack, entry, &listing, NULL)) {
        marks->has_lost = TRUE;
        return;
    }
    for (guint i = 0; i < listing.entries->len; i++)
        mark_entry(marks, &g_array_index(listing.entries, AjEntry, i));
}

static void mark_checkpoint(Marks *marks, const AjCheckpoint *checkpoint)
{
    g_autoptr(GString) data = g_string_new(NULL);
    AjEntry top = aj_checkpoint_top(checkpoint);

    aj_pack_read(marks->pack, checkpoint->offset, &(AjObjectHeader){ 0 }, data);
    mark_offset(marks, checkpoint->offset, data->len);
    mark_entry(marks, &top);
}

/* Returns how many newer checkpoints of the project are of this kind. */
static guint count_newer(GHashTable *counts, const char *project, AjCheckpointKind kind, guint more)
{
    char *key = g_strdup_printf("%d%s", kind, project);
    guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, key));

    g_hash_table_insert(counts, key, GUINT_TO_POINTER(count + more));
    return count;
}

/* It must be called for the newest first. */
static Worth weigh(const AjCheckpoint *checkpoint, GHashTable *counts, const GPtrArray *live_runs)
{
    gboolean is_watched = checkpoint->kind == AJ_CHECKPOINT_WATCHED;
    gboolean is_live =
        live_runs != NULL && g_ptr_array_find_with_equal_func((GPtrArray *)live_runs,
                                                              checkpoint->run, g_str_equal, NULL);
    /* A run may rely on the guard's checkpoint of an earlier one, so its own do not displace it. */
    guint newer =
        count_newer(counts, checkpoint->project, checkpoint->kind, !(is_watched && is_live));
    /* Otherwise each worktree that was ever removed would hold on to its last run for good. */
    gboolean is_latest = newer == 0 && !aj_checkpoint_is_orphan(checkpoint);

    switch (checkpoint->kind) {
    case AJ_CHECKPOINT_WATCHED:
        return is_live || newer < KEPT_WATCHED ? NEEDED : NEEDLESS;
    case AJ_CHECKPOINT_START:
    case AJ_CHECKPOINT_END:
        return is_live || is_latest ? NEEDED : WANTED;
    case AJ_CHECKPOINT_APPLY:
    case AJ_CHECKPOINT_UNDO:
        /* Until the next run, these are what `undo` goes back to, or came from. */
        return is_latest && count_newer(counts, checkpoint->project, AJ_CHECKPOINT_START, 0) == 0
                   ? NEEDED
                   : WANTED;
    default:
        return WANTED;
    }
}

static int compare_offsets(gconstpointer a, gconstpointer b)
{
    return (*(const gint64 *)a > *(const gint64 *)b) - (*(const gint64 *)a < *(const gint64 *)b);
}

static gboolean copy_records(Marks *marks, AjPack *new, GError **error)
{
    g_autoptr(GString) data = g_string_new(NULL);
    AjObjectHeader header;
    AjObjectId id;

    g_array_sort(marks->offsets, compare_offsets);
    if (!aj_pack_refresh(new, error))
        return FALSE;
    for (guint i = 0; i < marks->offsets->len; i++) {
        gint64 offset = g_array_index(marks->offsets, gint64, i);

        if (!aj_pack_read(marks->pack, offset, &header, data)) {
            marks->has_lost = TRUE;
            continue;
        }
        offset += (gint64)sizeof header + header.padding;
        if (header.kind == AJ_OBJECT_DATA
                ? !aj_pack_put_from(new, data->str, data->len, marks->pack->fd, offset, &id, error)
                : !aj_pack_put(new, header.kind, data->str, data->len, &id, error))
            return FALSE;
    }
    if (!aj_pack_commit(new, error))
        return FALSE;

    /* Each object that was copied has been checked, so only a missing one is cause for doubt. */
    if (marks->has_lost)
        new->index.state.trusted_from = new->index.state.end;
    new->index.state.checked_weight = weight(new->index.state.end, new->index.state.checkpoints);
    return (aj_pack_save_state(new) || aj_pack_fail_to_write(new, error)) &&
           aj_pack_sync(new, error);
}

static gboolean repack(AjCheckpointStore *store, Marks *marks, GError **error)
{
    g_autofree char *path = g_build_filename(store->directory, "pack.new", NULL);
    aj_autofd int directory = open(store->directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(AjPack) new = aj_pack_new(path);

    /* A trim that was killed has left one. */
    aj_tree_remove(directory, "pack.new");
    gboolean ok = copy_records(marks, new, error) && aj_pack_replace(store->pack, new, error);
    aj_tree_remove(directory, "pack.new");
    if (!ok || !aj_checkpoint_store_refresh(store, error))
        return FALSE;
    /* The disk is freed only when the old files are closed. */
    g_clear_pointer(&store->pack->replaced, aj_pack_free);
    return TRUE;
}

static gint64 size_of(const AjPack *pack)
{
    return pack->index.state.end + (gint64)pack->index.state.used_slots * INDEX_BYTES;
}

/* Marks what is needed, and then the newest of the rest while they fit. Returns how many. */
static guint mark_up_to(Marks *marks, AjCheckpointStore *store, gint64 goal,
                        const GPtrArray *live_runs)
{
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) wanted = g_ptr_array_new();
    guint kept = 0;

    for (guint number = store->loaded->len; number-- > 0;) {
        const AjCheckpoint *each = aj_checkpoint_at(store, number);
        Worth worth = each == NULL ? NEEDLESS : weigh(each, counts, live_runs);

        if (worth == NEEDED)
            mark_checkpoint(marks, each);
        else if (worth == WANTED)
            g_ptr_array_add(wanted, (gpointer)each);
        kept += worth == NEEDED;
    }
    for (guint i = 0; i < wanted->len; i++, kept++) {
        guint count = marks->offsets->len;
        gint64 bytes = marks->bytes;

        mark_checkpoint(marks, wanted->pdata[i]);
        if (marks->bytes > goal) {
            g_array_set_size(marks->offsets, count);
            marks->bytes = bytes;
            break;
        }
    }
    return kept;
}

static gboolean trim(AjCheckpointStore *store, gint64 limit, const GPtrArray *live_runs,
                     GError **error)
{
    g_auto(Marks) marks = marks_new(store->pack);
    AjPackState *state = &store->pack->index.state;
    gboolean is_over = size_of(store->pack) > limit;
    /* Some room is left, so that the next run does not copy everything again. */
    guint kept = mark_up_to(&marks, store, is_over ? limit - limit / 5 : G_MAXINT64, live_runs);

    /* Unless it meets the limit, a small gain is not worth copying everything. */
    if ((is_over && marks.bytes <= limit) ||
        weight(marks.bytes, kept) < weight(size_of(store->pack), state->checkpoints) / 8 * 7)
        return repack(store, &marks, error);

    aj_autofd int lock = aj_pack_lock(store->pack, FALSE, error);
    state->checked_weight = weight(state->end, state->checkpoints);
    return lock >= 0 &&
           (aj_pack_save_state(store->pack) || aj_pack_fail_to_write(store->pack, error));
}

gboolean aj_checkpoint_store_trim(AjCheckpointStore *store, gint64 limit,
                                  const GPtrArray *live_runs, GError **error)
{
    const AjPackState *state = &store->pack->index.state;

    if (!aj_checkpoint_store_refresh(store, error))
        return FALSE;
    /* Below the limit, it looks for waste only when the store has doubled, which is seldom. */
    if (size_of(store->pack) <= limit &&
        weight(state->end, state->checkpoints) < 2 * state->checked_weight + MIN_WEIGHT)
        return TRUE;

    /* A busy store is left to whoever is using it, who may be stopped for any length of time. */
    aj_autofd int lock = aj_checkpoint_store_lock(store, LOCK_EX | LOCK_NB, NULL);
    return lock < 0 ||
           (aj_checkpoint_store_refresh(store, error) && trim(store, limit, live_runs, error));
}

gboolean aj_checkpoint_store_forget(AjCheckpointStore *store, const char *project, GError **error)
{
    aj_autofd int lock = aj_checkpoint_store_lock(store, LOCK_EX, error);
    g_auto(Marks) marks = marks_new(store->pack);

    if (lock < 0 || !aj_checkpoint_store_refresh(store, error))
        return FALSE;
    for (guint number = 0; number < store->loaded->len; number++) {
        const AjCheckpoint *each = aj_checkpoint_at(store, number);

        if (each != NULL && strcmp(each->project, project) != 0 && !aj_checkpoint_is_orphan(each))
            mark_checkpoint(&marks, each);
    }
    if (marks.offsets->len > 0)
        return repack(store, &marks, error);

    /* This needs no room, so it works on a full disk. */
    aj_autofd int directory = open(store->directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return (aj_tree_remove(directory, "pack.new") && aj_tree_remove(directory, "pack")) ||
           aj_fail_errno(error, "cannot remove %s", store->pack->directory);
}

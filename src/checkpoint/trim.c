/* Frees disk by copying what is still wanted into a new pack. */
#include <fcntl.h>
#include <sys/file.h>

#include "checkpoint/content.h"
#include "checkpoint/listing.h"
#include "checkpoint/pack_recovery.h"
#include "checkpoint/store.h"
#include "common/fd.h"
#include "common/tree.h"

enum {
    /* An object's share of the index, at most. */
    INDEX_BYTES = 32,
    /* After each so many checkpoints, a store is checked for waste even below its limit. */
    CHECKPOINTS_PER_CHECK = 4096,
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
    mark_offset(marks, offset, header.length);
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

/* Whether no checkpoint of the project has been offered before for this `role`. */
static gboolean claim(GHashTable *claimed, const char *role, const AjCheckpoint *checkpoint)
{
    return g_hash_table_add(claimed, g_strconcat(role, " ", checkpoint->project, NULL));
}

/* Returns a Worth for each checkpoint, by number. */
static guint8 *weigh(AjCheckpointStore *store, const GPtrArray *live_runs)
{
    g_autoptr(GHashTable) claimed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) watched_runs = g_hash_table_new(g_str_hash, g_str_equal);
    guint8 *worths = g_new0(guint8, store->loaded->len + 1);

    for (guint number = store->loaded->len; number-- > 0;) {
        const AjCheckpoint *each = aj_checkpoint_at(store, number);

        if (each == NULL)
            continue;

        gboolean is_live =
            live_runs != NULL &&
            g_ptr_array_find_with_equal_func((GPtrArray *)live_runs, each->run, g_str_equal, NULL);
        gboolean is_needed = FALSE;
        if (each->kind == AJ_CHECKPOINT_WATCHED) {
            if (claim(claimed, "watched", each))
                g_hash_table_add(watched_runs, each->run);
            if (is_live || g_hash_table_contains(watched_runs, each->run))
                worths[number] = NEEDED;
            continue;
        }
        if (each->kind == AJ_CHECKPOINT_START)
            is_needed = claim(claimed, "start", each) || is_live;
        else if (each->kind == AJ_CHECKPOINT_END)
            is_needed = claim(claimed, "end", each) || is_live;
        /* These matter only until the next run: they are what `undo` goes back to, or came from. */
        else if (each->kind == AJ_CHECKPOINT_APPLY || each->kind == AJ_CHECKPOINT_UNDO) {
            g_autofree char *start = g_strconcat("start ", each->project, NULL);

            is_needed = !g_hash_table_contains(claimed, start) &&
                        claim(claimed, each->kind == AJ_CHECKPOINT_UNDO ? "undo" : "apply", each);
        }
        worths[number] = is_needed ? NEEDED : WANTED;
    }
    return worths;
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

        if (!aj_pack_read(marks->pack, offset, &header, data))
            marks->has_lost = TRUE;
        else if (!aj_pack_put(new, header.kind, data->str, data->len, &id, error))
            return FALSE;
    }
    if (!aj_pack_commit(new, error))
        return FALSE;

    /* Each object that was copied has been checked, so only a missing one is cause for doubt. */
    if (marks->has_lost)
        new->index.state.trusted_from = new->index.state.end;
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

static gboolean trim(AjCheckpointStore *store, gint64 limit, const GPtrArray *live_runs,
                     GError **error)
{
    g_autofree guint8 *worths = weigh(store, live_runs);
    g_autoptr(GArray) offsets = g_array_new(FALSE, FALSE, sizeof(gint64));
    g_autoptr(GHashTable) seen_offsets = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) seen_listings = aj_object_set_new();
    Marks marks = { store->pack, offsets, seen_offsets, seen_listings, 0, FALSE };
    gint64 size = size_of(store->pack);
    /* Some room is left, so that the next run does not copy everything again. */
    gint64 goal = size > limit ? limit - limit / 5 : limit;

    for (guint number = 0; number < store->loaded->len; number++)
        if (worths[number] == NEEDED)
            mark_checkpoint(&marks, aj_checkpoint_at(store, number));
    for (guint number = store->loaded->len; number-- > 0;) {
        guint count = offsets->len;
        gint64 bytes = marks.bytes;

        if (worths[number] != WANTED)
            continue;
        mark_checkpoint(&marks, aj_checkpoint_at(store, number));
        if (marks.bytes > goal) {
            g_array_set_size(offsets, count);
            marks.bytes = bytes;
            break;
        }
    }

    /* If the limit cannot be met, a small gain is not worth copying everything. */
    if ((size <= limit || marks.bytes > limit) && marks.bytes > size - size / 16)
        return TRUE;
    return repack(store, &marks, error);
}

gboolean aj_checkpoint_store_trim(AjCheckpointStore *store, gint64 limit,
                                  const GPtrArray *live_runs, GError **error)
{
    if (!aj_checkpoint_store_refresh(store, error))
        return FALSE;
    if (size_of(store->pack) <= limit)
        return TRUE;

    aj_autofd int lock = aj_checkpoint_store_lock(store, LOCK_EX, error);
    return lock >= 0 && aj_checkpoint_store_refresh(store, error) &&
           trim(store, limit, live_runs, error);
}

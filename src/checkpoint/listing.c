#include "checkpoint/listing.h"

#include <stdlib.h>

#include "checkpoint/content.h"
#include "checkpoint/store.h"

enum {
    MAX_LISTING_BYTES = 1 << 30,
};

/* The name and a null byte follow it. */
typedef struct __attribute__((packed)) {
    guint16 mode;
    guint8 unsaved;
    guint32 links;
    guint64 inode;
    gint64 size;
    gint64 modified;
    gint64 changed;
    AjObjectId content;
} StoredEntry;

void aj_listing_append(GString *bytes, const AjEntry *entry)
{
    StoredEntry stored = { entry->mode, entry->unsaved,  entry->links,   entry->inode,
                           entry->size, entry->modified, entry->changed, entry->content };

    g_string_append_len(bytes, (const char *)&stored, sizeof stored);
    g_string_append_len(bytes, entry->name, (gssize)strlen(entry->name) + 1);
}

static gboolean is_valid(const AjEntry *entry, const char *previous_name)
{
    return strcmp(previous_name, entry->name) < 0 && strchr(entry->name, '/') == NULL &&
           strcmp(entry->name, ".") != 0 && strcmp(entry->name, "..") != 0 &&
           (entry->mode & S_IFMT) != 0 && entry->size >= 0 &&
           entry->unsaved <= AJ_UNSAVED_UNREADABLE;
}

gboolean aj_listing_read(AjPack *pack, const AjEntry *directory, AjListing *listing, GError **error)
{
    const char *previous_name = "";

    listing->bytes = S_ISDIR(directory->mode) && directory->unsaved == AJ_SAVED
                         ? aj_content_read(pack, &directory->content, MAX_LISTING_BYTES, error)
                         : g_string_new(NULL);
    if (listing->bytes == NULL)
        return FALSE;

    gsize length = listing->bytes->len;
    listing->entries =
        g_array_sized_new(FALSE, FALSE, sizeof(AjEntry), length / sizeof(StoredEntry));
    for (gsize at = 0; at < length;) {
        const StoredEntry *stored = (const StoredEntry *)(listing->bytes->str + at);

        if (length - at <= sizeof *stored)
            return aj_pack_fail_damaged(pack, error);

        AjEntry entry = { (const char *)(stored + 1),
                          stored->mode,
                          stored->links,
                          stored->inode,
                          stored->size,
                          stored->modified,
                          stored->changed,
                          stored->unsaved,
                          stored->content };
        /* A GString ends with a null byte, so the name cannot run on. */
        at += sizeof *stored + strlen(entry.name) + 1;
        if (at > length || !is_valid(&entry, previous_name))
            return aj_pack_fail_damaged(pack, error);
        g_array_append_val(listing->entries, entry);
        previous_name = entry.name;
    }
    return TRUE;
}

void aj_listing_clear(AjListing *listing)
{
    if (listing->bytes != NULL)
        g_string_free(listing->bytes, TRUE);
    g_clear_pointer(&listing->entries, g_array_unref);
}

static int compare_name(const void *name, const void *entry)
{
    return strcmp(name, ((const AjEntry *)entry)->name);
}

const AjEntry *aj_listing_find(const AjListing *listing, const char *name)
{
    static const AjEntry missing;
    const GArray *entries = listing->entries;
    const AjEntry *found = entries->len == 0 ? NULL
                                             : bsearch(name, entries->data, entries->len,
                                                       sizeof(AjEntry), compare_name);

    return found != NULL ? found : &missing;
}

AjEntry aj_checkpoint_top(const AjCheckpoint *checkpoint)
{
    return (AjEntry){ .mode = S_IFDIR | S_IRWXU, .content = checkpoint->top };
}

gboolean aj_checkpoint_find_entry(AjCheckpointStore *store, const AjCheckpoint *checkpoint,
                                  const char *path, AjEntry *entry, GError **error)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);

    *entry = aj_checkpoint_top(checkpoint);
    for (char **name = names; *name != NULL; name++) {
        g_auto(AjListing) listing = { 0 };
        AjUnsaved above = S_ISDIR(entry->mode) || entry->mode == 0 ? entry->unsaved : AJ_SAVED;

        if (**name == '\0')
            continue;
        if (!aj_listing_read(store->pack, entry, &listing, error))
            return FALSE;
        *entry = *aj_listing_find(&listing, *name);
        entry->name = NULL;
        if (above != AJ_SAVED)
            entry->unsaved = above;
    }
    return TRUE;
}

static void free_name(gpointer entry)
{
    g_free((char *)((AjEntry *)entry)->name);
}

GArray *aj_checkpoint_read_directory(AjCheckpointStore *store, const AjEntry *directory,
                                     GError **error)
{
    g_auto(AjListing) listing = { 0 };

    if (!aj_listing_read(store->pack, directory, &listing, error))
        return NULL;
    for (guint i = 0; i < listing.entries->len; i++) {
        AjEntry *entry = &g_array_index(listing.entries, AjEntry, i);

        entry->name = g_strdup(entry->name);
    }
    g_array_set_clear_func(listing.entries, free_name);
    return g_steal_pointer(&listing.entries);
}

static gboolean find_unsaved(AjPack *pack, const AjEntry *directory, GString *path,
                             void (*found)(const char *path, AjUnsaved why, gpointer data),
                             gpointer data, GError **error)
{
    g_auto(AjListing) listing = { 0 };
    gsize length = path->len;

    if (!aj_listing_read(pack, directory, &listing, error))
        return FALSE;
    for (guint i = 0; i < listing.entries->len; i++) {
        const AjEntry *entry = &g_array_index(listing.entries, AjEntry, i);

        g_string_append(g_string_append_c(g_string_truncate(path, length), '/'), entry->name);
        if (entry->unsaved != AJ_SAVED)
            found(path->str, entry->unsaved, data);
        else if (S_ISDIR(entry->mode) && !find_unsaved(pack, entry, path, found, data, error))
            return FALSE;
    }
    return TRUE;
}

gboolean aj_checkpoint_find_unsaved(AjCheckpointStore *store, const AjCheckpoint *checkpoint,
                                    void (*found)(const char *path, AjUnsaved why, gpointer data),
                                    gpointer data, GError **error)
{
    g_autoptr(GString) path = g_string_new(NULL);
    AjEntry top = aj_checkpoint_top(checkpoint);

    return find_unsaved(store->pack, &top, path, found, data, error);
}

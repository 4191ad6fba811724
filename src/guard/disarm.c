#include "guard/disarm.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/path.h"
#include "common/tree.h"
#include "guard/aside.h"
#include "guard/old_commits.h"
#include "guard/originals.h"
#include "guard/watched.h"

typedef struct {
    AjInventory *inventory;
    AjOriginals *originals;
    AjHeld *held;
    GHashTable *earlier; /* path → the AjHeldChange that was waiting already */
    GHashTable *seen;
    gboolean has_company; /* another jail can still write the project */
} Disarming;

static gboolean is_for_jails(const AjInventory *inventory, const AjHeldChange *change)
{
    return (change->kind == AJ_HELD_WATCHED || change->kind == AJ_HELD_REBASE) &&
           aj_watched_is_writable(inventory, change->path);
}

gboolean aj_disarm_lend(const AjStore *store, const AjInventory *inventory, GError **error)
{
    g_autoptr(AjHeld) held = aj_held_open(store, inventory->project, FALSE, error);
    g_autoptr(GPtrArray) changes = g_ptr_array_new();

    for (guint i = 0; held != NULL && i < held->changes->len; i++)
        if (is_for_jails(inventory, held->changes->pdata[i]))
            g_ptr_array_add(changes, held->changes->pdata[i]);
    return held != NULL && aj_lend(held, changes, error);
}

/* Whether the directory that a nested file configures is gone, and not just the file. */
static gboolean went_with_its_directory(const AjInventory *inventory, const char *path)
{
    const char *found = aj_path_lookup_deepest(inventory->found, path);
    g_autofree char *directory = found == NULL ? NULL : g_path_get_dirname(found);

    if (found != NULL && strrchr(directory, '/')[1] == '.')
        aj_path_pop(directory);
    return found != NULL && access(directory, F_OK) < 0;
}

static gboolean may_have_changed(const Disarming *disarming, const char *path)
{
    const AjInventory *inventory = disarming->inventory;
    struct stat now = aj_tree_look(path);
    gint64 changed = aj_nanoseconds(&now.st_ctim);
    AjOriginal then = aj_originals_find(disarming->originals, path);

    if (now.st_mode == 0 || S_ISDIR(now.st_mode))
        return then.entry.mode != 0 && !went_with_its_directory(inventory, path);
    if (!then.is_known || aj_watched_was_found_later(inventory, path))
        return aj_inventory_spans(inventory, changed) ||
               aj_originals_is_out_of_place(disarming->originals, path);
    return changed >= inventory->started || aj_originals_differs(disarming->originals, &then, path);
}

/* Without its original, a file is held as a new one: the host has none until the yes. */
static void write_base(const Disarming *disarming, AjHeldChange *change, AjOriginal original)
{
    g_autofree char *file = aj_held_file(disarming->held, change, AJ_HELD_BASE);

    unlink(file);

    char *digest = aj_originals_write(disarming->originals, &original, file, NULL);
    aj_held_set_digest(change, AJ_HELD_BASE, digest != NULL ? digest : g_strdup(""));
}

static gboolean changes_nothing(const AjHeldChange *change)
{
    return strcmp(change->digests[AJ_HELD_BASE], change->digests[AJ_HELD_WANTED]) == 0;
}

/* The project's file stands, so an earlier version that the jail was shown is obsolete. */
static void let_pass(const Disarming *disarming, AjHeldChange *change)
{
    AjHeldChange *earlier = g_hash_table_lookup(disarming->earlier, change->path);

    if (earlier != NULL && earlier->state == AJ_HELD_LENT && !disarming->has_company) {
        g_hash_table_remove(disarming->earlier, change->path);
        aj_held_retire(disarming->held, earlier);
    }
    aj_held_remove(disarming->held, change);
}

/* Returns the file's change, or NULL if it has none that could be the jail's. */
static AjHeldChange *examine(const Disarming *disarming, const char *path)
{
    AjInventory *inventory = disarming->inventory;
    AjHeldChange *earlier = g_hash_table_lookup(disarming->earlier, path);
    g_autofree char *digest = aj_held_digest(path, G_CHECKSUM_SHA256);
    struct stat status = *digest == '\0' ? (struct stat){ 0 } : aj_tree_look(path);
    gint64 changed = aj_nanoseconds(&status.st_ctim);

    if (earlier != NULL && earlier->state == AJ_HELD_LENT &&
        strcmp(digest, earlier->digests[AJ_HELD_WANTED]) == 0) {
        earlier->state = disarming->has_company ? AJ_HELD_LENT : AJ_HELD_MOVING;
        return NULL;
    }

    AjHeldChange *change = aj_held_append(disarming->held, inventory->run, AJ_HELD_WATCHED, path);
    aj_held_set_digest(change, AJ_HELD_WANTED, g_steal_pointer(&digest));

    /* A short run that did not search this far has changed it, so no original is free of that. */
    if (changed >= inventory->started || !aj_inventory_spans(inventory, changed) ||
        !aj_watched_was_found_later(inventory, path))
        write_base(disarming, change, aj_originals_find(disarming->originals, path));
    if (inventory->busy_since != G_MAXINT64 &&
        (!changes_nothing(change) || !disarming->has_company))
        write_base(disarming, change, aj_originals_find_base(disarming->originals, path));

    if (!changes_nothing(change))
        g_ptr_array_add(inventory->lists[AJ_LIST_CHANGED], g_strdup(path));
    /* It existed before, so `restore` must not remove it for want of an original. */
    if (status.st_mode != 0 && aj_watched_was_found_later(inventory, path) &&
        aj_tree_birth(path) < inventory->started)
        g_ptr_array_add(inventory->lists[AJ_LIST_WATCHED], g_strdup(path));
    if (!changes_nothing(change) && !aj_period_contains(&inventory->dead, changed) &&
        (earlier == NULL || earlier->kind == AJ_HELD_WATCHED))
        return change;
    let_pass(disarming, change);
    return NULL;
}

static void hold(const Disarming *disarming, AjHeldChange *change)
{
    AjHeldChange *earlier = g_hash_table_lookup(disarming->earlier, change->path);

    change->state = AJ_HELD_MOVING;
    if (earlier != NULL) {
        g_hash_table_remove(disarming->earlier, change->path);
        aj_held_retire(disarming->held, earlier);
    }
}

/* Returns TRUE if a link has passed, whose target is watched from now on. */
static gboolean check_all(Disarming *disarming, const GPtrArray *paths)
{
    g_autoptr(GPtrArray) changes = g_ptr_array_new();
    gboolean has_new_target = FALSE;

    for (guint i = 0; i < paths->len; i++) {
        AjHeldChange *change = examine(disarming, paths->pdata[i]);

        if (change != NULL)
            g_ptr_array_add(changes, change);
    }

    g_autoptr(GPtrArray) old =
        aj_old_commits_explain(disarming->inventory, disarming->held, changes);
    for (guint i = 0; i < old->len; i++) {
        const char *path = ((const AjHeldChange *)old->pdata[i])->path;
        g_autofree char *target = S_ISLNK(aj_tree_look(path).st_mode) ? realpath(path, NULL) : NULL;

        if (target != NULL && aj_path_beneath(path, target) == NULL &&
            aj_path_beneath(target, disarming->inventory->project) != NULL)
            has_new_target |=
                g_hash_table_add(disarming->inventory->found, g_steal_pointer(&target));
        let_pass(disarming, old->pdata[i]);
    }
    for (guint i = 0; i < changes->len; i++)
        hold(disarming, changes->pdata[i]);
    return has_new_target;
}

static GPtrArray *list_candidates(const Disarming *disarming)
{
    g_autoptr(GPtrArray) all = aj_watched_list(disarming->inventory, TRUE);
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < all->len; i++)
        if (may_have_changed(disarming, all->pdata[i]) &&
            g_hash_table_add(disarming->seen, g_strdup(all->pdata[i])))
            g_ptr_array_add(paths, g_strdup(all->pdata[i]));
    return paths;
}

/* Adds the lent paths. A nested hook that the jail has overwritten gets its original back. */
static void review_held(Disarming *disarming, GPtrArray *paths)
{
    const AjInventory *inventory = disarming->inventory;

    for (guint i = 0; i < disarming->held->changes->len; i++) {
        AjHeldChange *change = disarming->held->changes->pdata[i];

        if (is_for_jails(inventory, change))
            g_hash_table_insert(disarming->earlier, change->path, change);
        if (is_for_jails(inventory, change) && change->state == AJ_HELD_LENT &&
            g_hash_table_add(disarming->seen, g_strdup(change->path)))
            g_ptr_array_add(paths, g_strdup(change->path));

        if (change->kind != AJ_HELD_QUARANTINED || strcmp(change->run, inventory->run) != 0 ||
            faccessat(AT_FDCWD, change->path, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            continue;

        AjOriginal original = aj_originals_find_base(disarming->originals, change->path);
        if (original.entry.mode != 0 && !aj_inventory_spans(inventory, original.entry.changed)) {
            write_base(disarming, change, original);
            change->state = AJ_HELD_MOVING;
        }
    }
}

gboolean aj_disarm(const AjStore *store, AjInventory *inventory, GError **error)
{
    g_autoptr(AjOriginals) originals = aj_originals_new(store, inventory);
    g_autoptr(GHashTable) earlier = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Disarming disarming = { inventory, originals, NULL, earlier, seen, FALSE };
    g_autoptr(GPtrArray) paths = list_candidates(&disarming);
    g_autoptr(AjHeld) held = aj_held_open(store, inventory->project, paths->len > 0, error);

    g_ptr_array_set_size(inventory->lists[AJ_LIST_CHANGED], 0);
    if (held == NULL) {
        for (guint i = 0; i < paths->len; i++)
            aj_disarm_in_place(paths->pdata[i]);
        return FALSE;
    }
    if (held->directory == NULL)
        return aj_inventory_close(store, inventory, error);

    /* The list stays locked until the inventory is closed, so one of two jails is the last. */
    g_autoptr(AjInventory) other = aj_inventory_load_other(store, inventory);
    disarming.held = held;
    disarming.has_company = other != NULL;

    /* Moves that a kill has cut short come first. If one fails, it fails again below. */
    aj_set_aside(held, NULL);
    review_held(&disarming, paths);
    while (check_all(&disarming, paths)) {
        g_ptr_array_unref(paths);
        paths = list_candidates(&disarming);
    }
    return aj_set_aside(held, error) && aj_inventory_close(store, inventory, error);
}

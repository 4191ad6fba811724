#include "review/ledger.h"

#include <errno.h>

#include "common/fd.h"
#include "common/path.h"
#include "git/index.h"
#include "review/listing.h"
#include "review/overlay.h"
#include "store/record.h"

#define ENTRY "(ayuutxxxbbs)"

enum {
    LEDGER_FORMAT = 1,
    LARGEST_DIGESTED = 1024 * 1024,
};

static const AjRecordVersion versions[] = { { "(ua" ENTRY ")", NULL } };

typedef struct {
    AjFileState state;
    gboolean is_contested; /* the user changed the file before this was recorded */
    char *digest;          /* NULL if it is not known */
    /* A directory in which the jail cannot have seen the user's files that have no base yet. */
    gboolean hides_new_files;
} Base;

struct AjLedger {
    const AjReview *review;
    GHashTable *bases; /* by path */
    GHashTable *reset; /* the paths given to aj_ledger_reset() */
    GVariant *listing;
    const AjChanges *changes;
    int may_have_moves; /* -1 until it is known */
};

static void base_free(gpointer data)
{
    g_free(((Base *)data)->digest);
    g_free(data);
}

void aj_ledger_free(AjLedger *ledger)
{
    g_hash_table_unref(ledger->bases);
    g_hash_table_unref(ledger->reset);
    g_variant_unref(ledger->listing);
    g_free(ledger);
}

static Base *put(AjLedger *ledger, const char *path, Base base)
{
    Base *copy = g_memdup2(&base, sizeof base);

    g_hash_table_replace(ledger->bases, g_strdup(path), copy);
    return copy;
}

static void unpack(AjLedger *ledger, GVariant *record)
{
    g_autoptr(GVariantIter) entries = NULL;
    Base base = { 0 };
    AjFileState *state = &base.state;
    const char *path;
    const char *digest;

    g_variant_get(record, "(ua" ENTRY ")", NULL, &entries);
    while (g_variant_iter_next(entries, "(^&ayuutxxxbb&s)", &path, &state->mode, &state->links,
                               &state->inode, &state->size, &state->modified, &state->changed,
                               &base.is_contested, &base.hides_new_files, &digest)) {
        base.digest = *digest == '\0' ? NULL : g_strdup(digest);
        put(ledger, path, base);
    }
}

AjLedger *aj_ledger_load(const AjReview *review, GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(GVariant) record = aj_record_load(review->directory, "ledger", versions, &failure);

    if (record == NULL && failure->code != ENOENT) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }

    GVariant *listing = aj_listing_load(review, error);
    if (listing == NULL)
        return NULL;

    AjLedger *ledger = g_new(AjLedger, 1);
    *ledger = (AjLedger){ review, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, base_free),
                          g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL), listing,
                          .may_have_moves = -1 };
    if (record != NULL)
        unpack(ledger, record);
    return ledger;
}

gboolean aj_ledger_save(const AjLedger *ledger, GError **error)
{
    GVariantBuilder entries;

    g_variant_builder_init(&entries, G_VARIANT_TYPE("a" ENTRY));
    for (guint i = ledger->changes->all->len; i > 0; i--) {
        const AjChange *change = ledger->changes->all->pdata[i - 1];

        if (change->is_synthetic)
            continue;

        const Base *base = g_hash_table_lookup(ledger->bases, change->path);
        const AjFileState *state = &base->state;

        g_variant_builder_add(&entries, "(^ayuutxxxbbs)", change->path, state->mode, state->links,
                              state->inode, state->size, state->modified, state->changed,
                              base->is_contested, change->is_replaced,
                              base->digest != NULL ? base->digest : "");
    }
    return aj_record_save(ledger->review->directory, "ledger",
                          g_variant_new("(ua" ENTRY ")", LEDGER_FORMAT, &entries), error);
}

static char *digest_index(const char *path, int fd)
{
    g_autofree char *git_directory = g_path_get_dirname(path);

    return aj_index_read_digest(fd, aj_repository_hash_length(git_directory));
}

void aj_ledger_add_index(AjLedger *ledger, int fd)
{
    aj_autofd int held = fd;
    g_autofree char *path = g_build_filename(ledger->review->git_directory, "index", NULL);
    struct stat then;
    struct stat now;

    if (!g_hash_table_contains(ledger->bases, path) && fstat(held, &then) == 0 &&
        lstat(path, &now) == 0 && now.st_ino != then.st_ino)
        put(ledger, path,
            (Base){ .state = aj_file_state(&then),
                    .digest = digest_index(path, aj_fd_steal(&held)) });
}

void aj_ledger_reset(AjLedger *ledger, const char *path)
{
    g_hash_table_remove(ledger->bases, path);
    g_hash_table_add(ledger->reset, g_strdup(path));
}

static gboolean is_index(const AjChange *change, const AjReview *review)
{
    return change->parent != NULL && strcmp(change->name, "index") == 0 &&
           (strcmp(change->parent->name, ".git") == 0 ||
            strcmp(change->parent->path, review->git_directory) == 0 ||
            strstr(change->path, "/.git/modules/") != NULL);
}

static char *digest(const AjLedger *ledger, const AjChange *change, AjSide side)
{
    const AjFileState *state = side == AJ_BEFORE ? &change->before : &change->after;

    if (is_index(change, ledger->review))
        return digest_index(change->path, aj_change_open(change, side));

    g_autoptr(GString) content =
        (S_ISREG(state->mode) || S_ISLNK(state->mode)) && state->size <= LARGEST_DIGESTED
            ? aj_change_read(change, side, LARGEST_DIGESTED)
            : NULL;
    return content == NULL ? NULL
                           : g_compute_checksum_for_data(G_CHECKSUM_SHA256, (guchar *)content->str,
                                                         content->len);
}

static gboolean has_digest(const AjLedger *ledger, const AjChange *change, AjSide side,
                           const Base *base)
{
    g_autofree char *found = base->digest == NULL ? NULL : digest(ledger, change, side);

    return found != NULL && strcmp(found, base->digest) == 0;
}

/* Whether the jail has removed or replaced any file of the user's, and so may have renamed one. */
static gboolean may_have_moves(AjLedger *ledger)
{
    const GPtrArray *all = ledger->changes->all;

    for (guint i = 0; ledger->may_have_moves < 0 && i < all->len; i++) {
        const AjChange *change = all->pdata[i];

        if (S_ISREG(change->before.mode) && strstr(change->path, "/.git/") == NULL &&
            !aj_overlay_was_copied_up(change))
            ledger->may_have_moves = TRUE;
    }
    ledger->may_have_moves = MAX(ledger->may_have_moves, FALSE);
    return ledger->may_have_moves;
}

/*
 * The jail has a file that the user does not have. If it is not in the listing, and is a copy, then
 * either the user added and removed it, or the jail renamed another file to this name.
 */
static gboolean was_removed_in_the_run(AjLedger *ledger, const AjChange *change)
{
    const AjChange *parent = change->parent;

    if (change->after.mode != 0 && !ledger->review->is_noted &&
        aj_listing_has(ledger->listing, change->path))
        return TRUE;
    if (parent == NULL || parent->is_replaced ||
        (parent->before.mode == 0 ? parent->conflict == NULL
                                  : parent->before.modified <= ledger->review->since))
        return FALSE;
    return aj_overlay_was_copied_up(change) &&
           (S_ISDIR(change->after.mode) || parent->before.mode == 0 || !may_have_moves(ledger));
}

static gboolean was_changed_in_the_run(AjLedger *ledger, const AjChange *change)
{
    if (change->before.mode == 0)
        return was_removed_in_the_run(ledger, change);
    /* A directory's time changes with its contents, so it counts only if the modes differ. */
    return change->before.changed > ledger->review->since &&
           (!S_ISDIR(change->before.mode) || (S_ISDIR(change->after.mode) && change->differs));
}

/* Whether the user moved this directory here during the run. Its files keep their old times. */
static gboolean was_moved_in(const AjChange *change, gint64 since)
{
    return S_ISDIR(change->before.mode) && change->parent != NULL &&
           change->before.changed > since && change->parent->before.modified > since &&
           (change->is_replaced || change->before.changed != change->before.modified);
}

static Base *add_base(AjLedger *ledger, const AjChange *change)
{
    const Base *above =
        change->parent == NULL ? NULL : g_hash_table_lookup(ledger->bases, change->parent->path);
    Base base = { .state = change->before };

    if (!g_hash_table_contains(ledger->reset, change->path)) {
        gboolean is_unseen = above != NULL && change->before.mode != 0 &&
                             (above->hides_new_files ||
                              (change->parent->is_replaced && !S_ISDIR(above->state.mode)));

        base.hides_new_files = is_unseen || was_moved_in(change, ledger->review->since);
        base.is_contested = is_unseen || was_changed_in_the_run(ledger, change);
    }
    /* Removed files get no digest, since the jail may have removed the whole project. */
    if (!base.is_contested && change->after.mode != 0)
        base.digest = digest(ledger, change, AJ_BEFORE);
    return put(ledger, change->path, base);
}

static gboolean has_new_status(const AjFileState *now, const Base *base)
{
    const AjFileState *then = &base->state;
    /* Removing one hard link changes the ctime of the others. Only a digest can tell that apart. */
    gboolean trusts_ctime = then->links == 1 || base->digest != NULL;

    if (S_ISDIR(now->mode) && S_ISDIR(then->mode))
        return FALSE;
    return now->mode != then->mode || now->inode != then->inode || now->size != then->size ||
           now->modified != then->modified || (trusts_ctime && now->changed != then->changed);
}

static gboolean has_user_changed(const AjLedger *ledger, const AjChange *change, const Base *base)
{
    if (base->is_contested)
        return TRUE;
    return has_new_status(&change->before, base) && (change->before.mode != base->state.mode ||
                                                     !has_digest(ledger, change, AJ_BEFORE, base));
}

static void compare(const AjLedger *ledger, AjChange *change, const Base *base)
{
    if (S_ISDIR(change->before.mode) && S_ISDIR(change->after.mode))
        change->differs &= change->is_left_out || change->after.mode != base->state.mode;
    /* If the jail's file still equals the base, only the user has changed it. */
    else if ((has_new_status(&change->before, base) || !ledger->review->is_noted) &&
             change->after.mode != 0 && change->after.mode == base->state.mode &&
             has_digest(ledger, change, AJ_AFTER, base))
        change->differs = FALSE;

    /* A directory that both have made is no conflict; an earlier `apply` may have made it. */
    if (!change->differs ||
        (S_ISDIR(change->before.mode) && S_ISDIR(change->after.mode) && !base->is_contested) ||
        !has_user_changed(ledger, change, base))
        return;
    change->conflict = change->before.mode == 0 ? "removed"
                       : base->state.mode == 0  ? "added"
                                                : "changed";
}

void aj_ledger_compare(AjLedger *ledger, AjChanges *changes)
{
    ledger->changes = changes;
    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];

        /* If both sides are equal, that version is the base of later changes. */
        if (!change->differs && !aj_change_is_directory(change))
            aj_ledger_reset(ledger, change->path);

        const Base *base = g_hash_table_lookup(ledger->bases, change->path);
        compare(ledger, change, base != NULL ? base : add_base(ledger, change));
    }
}

#include "review/ledger.h"

#include <errno.h>

#include "common/fd.h"
#include "common/path.h"
#include "git/index.h"
#include "store/record.h"

#define ENTRY "(ayuutxxxbbs)"

enum {
    LEDGER_FORMAT = 1,
    LARGEST_DIGESTED = 1024 * 1024,
};

static const AjRecordVersion versions[] = { { "(ua" ENTRY ")", NULL } };

typedef struct {
    AjFileState state;
    gboolean is_contested; /* the user changed it before it was noted */
    gboolean covers;
    char *digest; /* NULL where it is not known */

    /* Not stored. Whatever of the user's beneath it is not noted yet, the jail never saw. */
    gboolean hides_news;
} Base;

struct AjLedger {
    GHashTable *bases; /* by path */
    GHashTable *settled;

    /* While it compares. */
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
    g_hash_table_unref(ledger->settled);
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
                               &base.is_contested, &base.covers, &digest)) {
        base.digest = *digest == '\0' ? NULL : g_strdup(digest);
        base.hides_news = base.covers;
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

    AjLedger *ledger = g_new(AjLedger, 1);
    *ledger = (AjLedger){ g_hash_table_new_full(g_str_hash, g_str_equal, g_free, base_free),
                          g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                          .may_have_moves = -1 };
    if (record != NULL)
        unpack(ledger, record);
    return ledger;
}

gboolean aj_ledger_save(const AjLedger *ledger, const AjReview *review, const GPtrArray *kept,
                        GError **error)
{
    GVariantBuilder entries;

    g_variant_builder_init(&entries, G_VARIANT_TYPE("a" ENTRY));
    for (guint i = 0; i < kept->len; i++) {
        const AjChange *change = kept->pdata[i];
        const Base *base = g_hash_table_lookup(ledger->bases, change->path);
        const AjFileState *state = &base->state;

        g_variant_builder_add(&entries, "(^ayuutxxxbbs)", change->path, state->mode, state->links,
                              state->inode, state->size, state->modified, state->changed,
                              base->is_contested, change->covers,
                              base->digest != NULL ? base->digest : "");
    }
    return aj_record_save(review->directory, "ledger",
                          g_variant_new("(ua" ENTRY ")", LEDGER_FORMAT, &entries), error);
}

static char *digest_index(const char *path, int fd)
{
    g_autofree char *git_directory = g_path_get_dirname(path);
    g_auto(AjIndex) index;

    return aj_index_open(&index, fd, aj_repository_hash_length(git_directory))
               ? aj_index_digest(&index)
               : NULL;
}

void aj_ledger_give_index(AjLedger *ledger, const AjReview *review, int fd)
{
    aj_autofd int held = fd;
    g_autofree char *path = g_build_filename(review->git_directory, "index", NULL);
    struct stat then;
    struct stat now;

    if (!g_hash_table_contains(ledger->bases, path) && fstat(held, &then) == 0 &&
        lstat(path, &now) == 0 && now.st_ino != then.st_ino)
        put(ledger, path,
            (Base){ .state = aj_file_state(&then),
                    .digest = digest_index(path, aj_fd_steal(&held)) });
}

void aj_ledger_settle(AjLedger *ledger, const char *path)
{
    g_hash_table_remove(ledger->bases, path);
    g_hash_table_add(ledger->settled, g_strdup(path));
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
    const AjFileState *state = side == AJ_SIDE_USER ? &change->before : &change->after;

    if (is_index(change, ledger->changes->review))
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

static gboolean may_have_moves(AjLedger *ledger)
{
    const GPtrArray *all = ledger->changes->all;

    for (guint i = 0; ledger->may_have_moves < 0 && i < all->len; i++) {
        const AjChange *change = all->pdata[i];

        if (S_ISREG(change->before.mode) && strstr(change->path, "/.git/") == NULL &&
            !aj_change_was_copied(change))
            ledger->may_have_moves = TRUE;
    }
    ledger->may_have_moves = MAX(ledger->may_have_moves, FALSE);
    return ledger->may_have_moves;
}

/* A copy of what is gone. A file that the jail has moved looks the same, and a directory cannot. */
static gboolean was_removed_in_the_run(AjLedger *ledger, const AjChange *change)
{
    const AjChange *parent = change->parent;

    if (parent == NULL || parent->covers ||
        (parent->before.mode == 0 ? parent->conflict == NULL
                                  : parent->before.modified <= ledger->changes->review->since))
        return FALSE;
    return aj_change_was_copied(change) &&
           (S_ISDIR(change->after.mode) || parent->before.mode == 0 || !may_have_moves(ledger));
}

static gboolean was_changed_in_the_run(AjLedger *ledger, const AjChange *change)
{
    if (change->before.mode == 0)
        return was_removed_in_the_run(ledger, change);
    /* A directory's own time tells nothing of what is in it. */
    return change->before.changed > ledger->changes->review->since &&
           (!S_ISDIR(change->before.mode) || (S_ISDIR(change->after.mode) && change->differs));
}

/* What is in a directory keeps its old times when that is moved. */
static gboolean was_moved_in(const AjChange *change, gint64 since)
{
    return S_ISDIR(change->before.mode) && change->parent != NULL &&
           change->before.changed > since && change->parent->before.modified > since &&
           (change->covers || change->before.changed != change->before.modified);
}

static Base *note(AjLedger *ledger, const AjChange *change)
{
    const AjReview *review = ledger->changes->review;
    const Base *above =
        change->parent == NULL ? NULL : g_hash_table_lookup(ledger->bases, change->parent->path);
    Base base = { .state = change->before };

    if (!g_hash_table_contains(ledger->settled, change->path)) {
        gboolean is_news =
            above != NULL && change->before.mode != 0 &&
            (above->hides_news || (change->parent->covers && !S_ISDIR(above->state.mode)));

        base.hides_news = is_news || was_moved_in(change, review->since);
        base.is_contested = is_news || was_changed_in_the_run(ledger, change);
    }
    /* What the jail has removed is not read: that may be the whole project. */
    if (!base.is_contested && change->after.mode != 0)
        base.digest = digest(ledger, change, AJ_SIDE_USER);
    return put(ledger, change->path, base);
}

static gboolean has_moved_on(const AjFileState *now, const Base *base)
{
    const AjFileState *then = &base->state;
    /* Removing another name of a file changes its ctime too. */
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
    return has_moved_on(&change->before, base) && (change->before.mode != base->state.mode ||
                                                   !has_digest(ledger, change, AJ_SIDE_USER, base));
}

static void compare(const AjLedger *ledger, AjChange *change, const Base *base)
{
    if (S_ISDIR(change->before.mode) && S_ISDIR(change->after.mode))
        change->differs &= change->is_left_out || change->after.mode != base->state.mode;
    /* After a run, needless copies are dropped, so only the user can have made one since. */
    else if ((has_moved_on(&change->before, base) || !ledger->changes->review->is_noted) &&
             change->after.mode != 0 && change->after.mode == base->state.mode &&
             has_digest(ledger, change, AJ_SIDE_JAIL, base))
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

        /* Where both have come to the same, that is what later changes start from. */
        if (!change->differs && !aj_change_is_directory(change))
            aj_ledger_settle(ledger, change->path);

        const Base *base = g_hash_table_lookup(ledger->bases, change->path);
        compare(ledger, change, base != NULL ? base : note(ledger, change));
    }
}

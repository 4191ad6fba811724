#include "review/discard.h"

#include "common/error.h"
#include "common/path.h"
#include "common/text.h"
#include "review/overlay.h"
#include "review/ref_ledger.h"
#include "review/review.h"

/* Objects and refs depend on each other, so they can only go together. */
static gboolean check_history(const AjChange *change, GError **error)
{
    const AjChange *top = change;

    if (change->git_path == NULL ||
        !aj_text_matches("(objects|refs|logs|reftable|packed-refs|HEAD|worktrees)(/.+)?",
                         change->git_path))
        return TRUE;
    while (top->parent != NULL && strlen(top->path) >= (gsize)(change->git_path - change->path))
        top = top->parent;
    return aj_fail(error, "%s is only a part of a repository's history; discard all of %s",
                   change->label, top->label);
}

static gboolean check(const AjChanges *changes, const GPtrArray *paths, const char *path,
                      GError **error)
{
    const AjChange *change = aj_changes_find(changes, path, NULL);

    if (change == NULL || change->is_synthetic)
        return aj_fail(error, "the review has no change at %s; see agentjail diff --stat", path);
    for (const AjChange *above = change->parent; above != NULL; above = above->parent) {
        if (aj_path_find_above(paths, above->path) >= 0)
            return TRUE;
        if (above->after.mode != 0 && !S_ISDIR(above->after.mode))
            return aj_fail(error, "the jail has put a file in place of %s; discard all of that",
                           above->label);
    }
    return check_history(change, error);
}

/* The ledger would go on saying that the jail has deleted refs. */
static gboolean forget_refs(const AjReview *review, const AjChanges *changes,
                            const GPtrArray *paths, GError **error)
{
    g_autoptr(GHashTable) ledger = aj_ref_ledger_load(review, error);
    g_autoptr(GList) repositories = ledger == NULL ? NULL : g_hash_table_get_keys(ledger);
    gboolean is_changed = FALSE;

    for (const GList *each = repositories; each != NULL; each = each->next) {
        AjRefBases *bases = aj_ref_ledger_get(ledger, each->data);

        if (aj_path_find_above(paths, each->data) < 0)
            continue;
        g_hash_table_remove_all(bases->by_name);
        bases->has_all_packed = FALSE;
        is_changed = TRUE;
    }
    return ledger != NULL && (!is_changed || aj_ref_ledger_save(ledger, review, changes, error));
}

gboolean aj_review_discard_paths(AjReview *review, const GPtrArray *paths, gboolean *is_dropped,
                                 GError **error)
{
    g_autoptr(AjChanges) changes = aj_review_examine(review, error);

    for (guint i = 0; changes != NULL && i < paths->len; i++)
        if (!check(changes, paths, paths->pdata[i], error))
            return FALSE;
    if (changes == NULL)
        return FALSE;

    /* Nothing is saved until the files are gone, since the disk may be full. */
    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];

        if (aj_path_find_above(paths, change->path) < 0 ||
            (change->parent != NULL && aj_path_find_above(paths, change->parent->path) >= 0) ||
            aj_overlay_revert(review, changes, change))
            continue;
        aj_fail_errno(error, "cannot discard %s", change->label);
        aj_error_add_cure(error, "if the disk is full, discard a file that the jail has written");
        return FALSE;
    }

    g_autoptr(AjChanges) rest = forget_refs(review, changes, paths, error)
                                    ? aj_review_record(review, -1, NULL, error)
                                    : NULL;
    if (rest == NULL) {
        aj_error_add_cure(error, "those paths are discarded; if the disk is full, discard more");
        return FALSE;
    }
    *is_dropped = aj_changes_are_empty(rest);
    return !*is_dropped || aj_review_drop(review, error);
}

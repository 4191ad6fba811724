#include "review/review.h"

#include <fcntl.h>

#include "changes/backups.h"
#include "changes/vetting.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"
#include "git/refs.h"
#include "protocol/parse_client.h"
#include "review/ledger.h"
#include "review/listing.h"
#include "review/overlay.h"
#include "review/ref_merge.h"

char *aj_review_describe_head(const AjReview *review)
{
    g_autoptr(AjRefs) refs =
        aj_refs_new(review->git_directory, review->common_directory, NULL, NULL);

    return *review->git_directory == '\0' ? g_strdup("") : aj_refs_describe_head(refs);
}

static void set_text(char **text, const char *value)
{
    g_free(*text);
    *text = g_strdup(value != NULL ? value : "");
}

/* Returns git's index, open, or -1. After a run that was killed, that run's start time stays. */
static int record_start(AjReview *review, const AjRepository *repository)
{
    struct timespec now;

    if (!review->is_noted)
        return -1;

    clock_gettime(CLOCK_REALTIME, &now);
    review->since = aj_nanoseconds(&now);
    review->is_noted = FALSE;
    if (!review->has_git_changes) {
        set_text(&review->git_directory, repository->git_directory);
        set_text(&review->common_directory, repository->common_directory);
        g_free(review->head);
        review->head = aj_review_describe_head(review);
    }

    g_autofree char *index = g_build_filename(review->git_directory, "index", NULL);
    return *review->git_directory == '\0' ? -1 : aj_tree_open_file(AT_FDCWD, index);
}

AjReview *aj_review_prepare(const AjStore *store, const AjPlan *plan, int *index, GPid *lister,
                            GError **error)
{
    g_autoptr(AjReview) review = aj_review_begin(store, plan->policy->context->project, error);

    if (review == NULL)
        return NULL;
    if (aj_journal_exists(review->directory)) {
        aj_fail(error, "the last agentjail apply here was cut short; run it again first, or take "
                       "it back with agentjail discard");
        return NULL;
    }
    gboolean needs_listing = review->is_noted;
    g_auto(GStrv) skipped =
        aj_setting_split(aj_policy_setting(plan->policy, AJ_SETTING_CHECKPOINTS_SKIP));
    aj_autofd int held = record_start(review, &plan->repository);

    if (!aj_parse_check(error) || !aj_review_set_roots(review, plan->overlaid, error) ||
        (needs_listing && !aj_listing_start(review, (const char *const *)skipped, lister, error))) {
        if (review->runs->len == 0)
            aj_review_drop(review, NULL);
        return NULL;
    }
    *index = aj_fd_steal(&held);
    return g_steal_pointer(&review);
}

static AjChanges *examine_with(const AjReview *review, AjLedger *ledger, GHashTable *refs,
                               GError **error)
{
    g_autoptr(AjChanges) changes = refs == NULL ? NULL : aj_overlay_scan(review, error);

    if (changes == NULL)
        return NULL;
    aj_ledger_compare(ledger, changes);
    if (!aj_merge_refs(changes, refs, review->since, error))
        return NULL;
    aj_vet(changes);
    /* If the parser failed, refs or settings may seem unchanged, and be pruned or never applied. */
    return aj_parse_check(error) ? g_steal_pointer(&changes) : NULL;
}

AjChanges *aj_review_examine(const AjReview *review, GError **error)
{
    g_autoptr(AjLedger) ledger = aj_ledger_load(review, error);
    g_autoptr(GHashTable) refs = ledger == NULL ? NULL : aj_ref_ledger_load(review, error);

    return examine_with(review, ledger, refs, error);
}

AjChanges *aj_review_record(AjReview *review, int index, const GPtrArray *applied, GError **error)
{
    aj_autofd int held = index;
    g_autoptr(AjLedger) ledger = aj_ledger_load(review, error);

    if (ledger == NULL)
        return NULL;
    aj_ledger_add_index(ledger, aj_fd_steal(&held));
    for (guint i = 0; applied != NULL && i < applied->len; i++)
        aj_ledger_reset(ledger, applied->pdata[i]);

    g_autoptr(GHashTable) refs = aj_ref_ledger_load(review, error);
    g_autoptr(AjChanges) changes = examine_with(review, ledger, refs, error);
    if (changes == NULL)
        return NULL;

    /* Backwards, so that a directory is emptied before it is pruned. */
    review->has_git_changes = FALSE;
    for (guint i = changes->all->len; i > 0; i--) {
        AjChange *change = changes->all->pdata[i - 1];

        review->has_git_changes |= change->kind == AJ_CHANGE_GIT && aj_change_is_applicable(change);
        change->is_synthetic = change->is_synthetic || aj_overlay_prune(change);
    }
    if (aj_changes_are_empty(changes))
        return g_steal_pointer(&changes);

    review->is_noted = TRUE;
    if (!aj_ref_ledger_save(refs, review, changes, error) || !aj_ledger_save(ledger, error) ||
        !aj_review_save(review, error))
        return NULL;
    return g_steal_pointer(&changes);
}

static gboolean record_the_rest(AjReview *review, const AjApply *apply, GError **error)
{
    g_autoptr(GPtrArray) applied = g_ptr_array_new();
    g_autofree char *head = aj_review_describe_head(review);

    for (guint i = 0; i < apply->changes->all->len; i++) {
        const AjChange *change = apply->changes->all->pdata[i];

        if (change->is_chosen || aj_journal_has_cleared(apply->journal, change))
            g_ptr_array_add(applied, change->path);
    }
    if (aj_journal_has_head(apply->journal, head))
        set_text(&review->head, head);

    g_autoptr(AjChanges) rest = aj_review_record(review, -1, applied, error);
    return rest != NULL && aj_journal_remove(apply->journal, error);
}

gboolean aj_review_finish_apply(AjReview *review, AjApply *apply, GError **error)
{
    if (apply->is_complete ? aj_quarantine_left_out(apply, error) && aj_review_drop(review, error)
                           : record_the_rest(review, apply, error))
        return TRUE;
    aj_error_add_cure(error, "the changes are applied; run agentjail apply again to finish");
    return FALSE;
}

#include "review/review.h"

#include <fcntl.h>
#include <unistd.h>

#include "changes/journal.h"
#include "changes/vetting.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"
#include "git/refs.h"
#include "review/ledger.h"
#include "review/ref_ledger.h"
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

/* Where an earlier run was killed, the times from its start on still count. */
static int mark_beginning(AjReview *review, const AjRepository *repository)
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

AjReview *aj_review_prepare(const AjStore *store, const AjPlan *plan, int *index, GError **error)
{
    g_autoptr(AjReview) review = aj_review_begin(store, plan->policy->context->project, error);

    if (review == NULL)
        return NULL;
    if (aj_journal_exists(review)) {
        aj_fail(error, "the last agentjail apply here was cut short; run it again first");
        return NULL;
    }
    if (!aj_review_set_roots(review, plan->overlaid, error)) {
        if (review->runs->len == 0)
            aj_review_drop(review, NULL);
        return NULL;
    }
    *index = mark_beginning(review, &plan->repository);
    return g_steal_pointer(&review);
}

gboolean aj_review_is_untouched(const AjReview *review)
{
    for (guint i = 0; i < review->roots->len; i++) {
        g_autofree char *path = aj_review_upper_path(review, i);
        aj_autofd int upper = aj_tree_open(AT_FDCWD, path, O_PATH);
        g_autoptr(GPtrArray) names = aj_tree_list(upper);
        struct stat jails;
        struct stat users;

        if (names == NULL || names->len > 0 || fstat(upper, &jails) < 0 ||
            stat(review->roots->pdata[i], &users) < 0 || jails.st_mode != users.st_mode)
            return FALSE;
    }
    return TRUE;
}

static AjChanges *examine_with(AjReview *review, AjLedger *ledger, GHashTable *refs, GError **error)
{
    g_autoptr(AjChanges) changes = refs == NULL ? NULL : aj_changes_scan(review, error);

    if (changes == NULL)
        return NULL;
    aj_ledger_compare(ledger, changes);
    if (!aj_merge_refs(changes, refs, error))
        return NULL;
    aj_vet(changes);
    return g_steal_pointer(&changes);
}

AjChanges *aj_review_examine(AjReview *review, GError **error)
{
    g_autoptr(AjLedger) ledger = aj_ledger_load(review, error);
    g_autoptr(GHashTable) refs = ledger == NULL ? NULL : aj_ref_ledger_load(review, error);

    return examine_with(review, ledger, refs, error);
}

/* A needless copy would keep the user's later changes to that file from the next run. */
static gboolean prune(const AjChange *change)
{
    if (change->differs || change->holds_changes || change->is_pinned || change->parent == NULL ||
        change->parent->covers || (change->covers && S_ISDIR(change->after.mode)))
        return FALSE;

    aj_autofd int parent = aj_change_open_parent(change, AJ_SIDE_JAIL);
    return unlinkat(parent, change->name, S_ISDIR(change->after.mode) ? AT_REMOVEDIR : 0) == 0;
}

AjChanges *aj_review_note(AjReview *review, int index, const GPtrArray *settled, GError **error)
{
    aj_autofd int held = index;
    g_autoptr(AjLedger) ledger = aj_ledger_load(review, error);

    if (ledger == NULL)
        return NULL;
    aj_ledger_give_index(ledger, review, aj_fd_steal(&held));
    for (guint i = 0; settled != NULL && i < settled->len; i++)
        aj_ledger_settle(ledger, settled->pdata[i]);

    g_autoptr(GHashTable) refs = aj_ref_ledger_load(review, error);
    g_autoptr(AjChanges) changes = examine_with(review, ledger, refs, error);
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    if (changes == NULL)
        return NULL;

    review->has_git_changes = FALSE;
    for (guint i = changes->all->len; i > 0; i--) {
        AjChange *change = changes->all->pdata[i - 1];

        review->has_git_changes |= change->kind == AJ_CHANGE_GIT && aj_change_is_applicable(change);
        change->is_absent = change->is_absent || prune(change);
        if (!change->is_absent)
            g_ptr_array_add(kept, change);
    }
    if (aj_changes_are_empty(changes))
        return g_steal_pointer(&changes);

    review->is_noted = TRUE;
    return aj_ref_ledger_save(refs, changes, error) &&
                   aj_ledger_save(ledger, review, kept, error) && aj_review_save(review, error)
               ? g_steal_pointer(&changes)
               : NULL;
}

#include "changes/apply.h"
#include "changes/git_vetting.h"
#include "changes/object_check.h"
#include "cli/commands.h"
#include "cli/review_commands.h"
#include "common/error.h"
#include "common/text.h"
#include "review/review.h"

enum {
    MOST_NAMED = 50,
};

static gboolean is_locked_by_git(const AjChanges *changes, const AjChange *change)
{
    g_autofree char *lock = g_strconcat(change->path, ".lock", NULL);

    return change->kind == AJ_CHANGE_GIT && aj_changes_look(changes, AJ_SIDE_USER, lock).mode != 0;
}

/* Single files may be taken, and committed, one after the other. */
static gboolean tell_of_moved_head(const AjReview *review, const AjJournal *journal,
                                   const GPtrArray *chosen, gboolean is_whole)
{
    g_autofree char *head = aj_review_describe_head(review);
    gboolean matters = is_whole;

    for (guint i = 0; i < chosen->len; i++)
        matters |= ((const AjChange *)chosen->pdata[i])->kind == AJ_CHANGE_GIT;
    if (!matters || strcmp(head, review->head) == 0 ||
        g_ptr_array_find_with_equal_func(journal->heads, head, g_str_equal, NULL))
        return FALSE;
    aj_say("conflict: the repository's HEAD was %s, and is now %s", review->head, head);
    return TRUE;
}

/* Its state is left out, so HEAD would stay half-way, and a stash that it holds would be lost. */
static gboolean tell_of_rebase(const AjChanges *changes, const GPtrArray *chosen)
{
    gboolean has_git = FALSE;

    for (guint i = 0; i < chosen->len; i++)
        has_git |= ((const AjChange *)chosen->pdata[i])->kind == AJ_CHANGE_GIT;
    for (guint i = 0; has_git && i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];

        if (!change->differs || !change->is_left_out || !aj_change_is_of_a_rebase(change))
            continue;
        aj_say(
            "conflict: %s is of an unfinished rebase; finish or abort it under agentjail --review",
            aj_change_label(change, changes->review));
        return TRUE;
    }
    return FALSE;
}

static guint tell_of_conflicts(const AjChanges *changes, const GPtrArray *chosen)
{
    guint count = 0;

    for (guint i = 0; i < chosen->len; i++) {
        const AjChange *change = chosen->pdata[i];
        const char *name = aj_change_label(change, changes->review);

        if ((change->conflict == NULL && !is_locked_by_git(changes, change)) ||
            ++count > MOST_NAMED)
            continue;
        if (change->conflict != NULL)
            aj_say("conflict: %s was %s outside the jail too", name, change->conflict);
        else
            aj_say("conflict: %s.lock says that git is at work", name);
    }
    if (count > MOST_NAMED)
        aj_say("and %u more conflicts; agentjail diff --stat has them all", count - MOST_NAMED);
    return count;
}

static void tell_outcome(const AjChanges *changes, const GPtrArray *chosen,
                         const AjApplied *applied)
{
    const AjReview *review = changes->review;
    gboolean has_history = FALSE;
    guint files = 0;
    guint objected = 0;

    for (guint i = 0; i < chosen->len; i++) {
        const AjChange *change = chosen->pdata[i];

        has_history |= change->kind == AJ_CHANGE_GIT;
        files += change->kind != AJ_CHANGE_GIT &&
                 !(change->holds_changes && aj_change_is_directory(change));
    }
    aj_print("Applied %u change%s%s to %s.", files, files == 1 ? "" : "s",
             has_history ? ", and git's," : "", review->project);

    for (guint i = 0; i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];

        if (change->differs && change->objection != NULL &&
            (applied->is_settled || change->is_chosen) && objected++ < MOST_NAMED)
            aj_print("Left out: %s %s.", aj_change_label(change, review), change->objection);
    }
    if (objected > MOST_NAMED)
        aj_print("Left out: %u more.", objected - MOST_NAMED);
    if (applied->quarantined > 0)
        aj_print("If you want those files after all: agentjail restore --quarantined --run %s",
                 aj_review_id(review));
    if (applied->backups != NULL)
        aj_print("Your own versions are kept in %s", applied->backups);
    if (!applied->is_settled)
        aj_print("The rest is still under review.");
}

gboolean aj_review_command_apply(const AjStore *store, AjReview *review, const GPtrArray *paths,
                                 gboolean force, GError **error)
{
    g_autoptr(AjJournal) journal = aj_journal_open(review, error);
    g_autoptr(AjChanges) changes = journal == NULL ? NULL : aj_review_examine(review, error);
    g_autoptr(GPtrArray) chosen =
        changes == NULL ? NULL : aj_apply_choose(changes, paths, journal, error);
    AjApplied applied = { 0 };

    if (chosen == NULL || !aj_check_objects(changes, error))
        return FALSE;

    guint conflicts = tell_of_moved_head(review, journal, chosen, paths->len == 0);
    conflicts += tell_of_rebase(changes, chosen);
    conflicts += tell_of_conflicts(changes, chosen);
    if (conflicts > 0 && !force)
        return aj_fail(error,
                       "nothing was applied; name the other paths, or use agentjail apply --force, "
                       "which keeps your versions as a backup");

    gboolean done = aj_apply(store, changes, chosen, journal, &applied, error);
    if (done)
        tell_outcome(changes, chosen, &applied);
    g_free(applied.backups);
    return done;
}

int aj_cli_apply(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(AjReview) review = aj_review_command_find(&invocation, arguments, paths, error);

    if (review == NULL && invocation.project != NULL &&
        aj_review_finish_drops(&invocation.store, invocation.project)) {
        g_clear_error(error);
        aj_print("The review of %s was settled already.", invocation.project);
        return 0;
    }
    return review != NULL && aj_review_lock(review, error) &&
                   aj_review_command_take_powers(error) &&
                   aj_review_command_apply(&invocation.store, review, paths, arguments->force,
                                           error)
               ? 0
               : AJ_EXIT_FAILED;
}

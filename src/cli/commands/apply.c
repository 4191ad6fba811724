#include "changes/apply.h"
#include "changes/git_vetting.h"
#include "changes/object_check.h"
#include "cli/commands.h"
#include "cli/review_commands.h"
#include "common/error.h"
#include "common/text.h"
#include "protocol/parse_client.h"
#include "review/applying.h"
#include "review/review.h"

enum {
    MOST_NAMED = 50,
};

static gboolean is_locked_by_git(const AjChanges *changes, const AjChange *change)
{
    g_autofree char *lock = g_strconcat(change->path, ".lock", NULL);

    return change->kind == AJ_CHANGE_GIT &&
           aj_changes_stat(changes, AJ_BEFORE, lock, NULL).mode != 0;
}

/* A moved HEAD is no conflict if only files are named: the user may commit those one by one. */
static gboolean report_moved_head(const AjReview *review, const AjApply *apply, gboolean is_whole)
{
    g_autofree char *head = aj_review_describe_head(review);

    if (!(is_whole || apply->has_git) || strcmp(head, review->head) == 0 ||
        aj_journal_has_head(apply->journal, head))
        return FALSE;
    aj_say("conflict: the repository's HEAD was %s, and is now %s", review->head, head);
    return TRUE;
}

/* A rebase's state is left out, so HEAD would stay half-way, and its autostash would be lost. */
static gboolean report_rebase(const AjChanges *changes)
{
    for (guint i = 0; i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];

        if (!change->differs || !change->is_left_out || !aj_change_is_rebase_state(change))
            continue;
        aj_say(
            "conflict: %s is of an unfinished rebase; finish or abort it under agentjail --review",
            change->label);
        return TRUE;
    }
    return FALSE;
}

static guint report_conflicts(const AjChanges *changes, const GPtrArray *chosen)
{
    guint count = 0;

    for (guint i = 0; i < chosen->len; i++) {
        const AjChange *change = chosen->pdata[i];

        if ((change->conflict == NULL && !is_locked_by_git(changes, change)) ||
            ++count > MOST_NAMED)
            continue;
        if (change->conflict != NULL)
            aj_say("conflict: %s was %s outside the jail too", change->label, change->conflict);
        else
            aj_say("conflict: %s.lock says that git is at work", change->label);
    }
    if (count > MOST_NAMED)
        aj_say("and %u more conflicts; agentjail diff --stat has them all", count - MOST_NAMED);
    return count;
}

static void print_outcome(const AjApply *apply)
{
    const AjChanges *changes = apply->changes;
    guint files = 0;
    guint left_out = 0;

    for (guint i = 0; i < apply->chosen->len; i++) {
        const AjChange *change = apply->chosen->pdata[i];

        files += change->kind != AJ_CHANGE_GIT &&
                 !(change->holds_changes && aj_change_is_directory(change));
    }
    aj_print("Applied %u change%s%s to %s.", files, files == 1 ? "" : "s",
             apply->has_git ? ", and git's," : "", changes->project.path);

    for (guint i = 0; i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];

        if (change->differs && change->reason != NULL &&
            (apply->is_complete || change->is_chosen) && left_out++ < MOST_NAMED)
            aj_print("Left out: %s %s.", change->label, change->reason);
    }
    if (left_out > MOST_NAMED)
        aj_print("Left out: %u more.", left_out - MOST_NAMED);
    if (apply->quarantined > 0)
        aj_print("If you want those files after all: agentjail restore --quarantined --run %s",
                 apply->run);
    if (apply->backups != NULL)
        aj_print("Your own versions are kept in %s", apply->backups);
    if (!apply->is_complete)
        aj_print("The rest is still under review.");
}

gboolean aj_review_command_apply(AjInvocation *invocation, AjReview *review, const GPtrArray *paths,
                                 gboolean force, GError **error)
{
    g_auto(AjApply) apply = { .store = &invocation->store, .run = aj_review_id(review) };

    apply.journal = aj_journal_open(review->directory, error);
    apply.changes = apply.journal == NULL ? NULL : aj_review_examine(review, error);
    if (apply.changes == NULL || !aj_apply_choose(&apply, paths, error) ||
        (apply.has_git && !aj_check_objects(apply.changes, error)))
        return FALSE;

    guint conflicts = report_moved_head(review, &apply, paths->len == 0);
    conflicts += apply.has_git && report_rebase(apply.changes);
    conflicts += report_conflicts(apply.changes, apply.chosen);
    if (conflicts > 0 && !force)
        return aj_parse_check(error) &&
               aj_fail(error,
                       "nothing was applied; name the other paths, or use agentjail apply --force, "
                       "which keeps your versions as a backup");

    g_autoptr(AjPolicy) policy =
        aj_parse_check(error) ? aj_past_run_policy(invocation, apply.run, error) : NULL;
    if (policy == NULL || !aj_applying_run(review, &apply, policy, error) ||
        !aj_review_finish_apply(review, &apply, error))
        return FALSE;
    print_outcome(&apply);
    return TRUE;
}

int aj_cli_apply(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };
    g_autoptr(GPtrArray) paths = aj_past_runs_begin(&invocation, arguments, error);
    g_autoptr(AjReview) review =
        paths == NULL
            ? NULL
            : aj_review_find(&invocation.store, invocation.project, arguments->run, error);

    if (review == NULL && invocation.project != NULL &&
        aj_review_finish_drops(&invocation.store, invocation.project)) {
        g_clear_error(error);
        aj_print("The review of %s was settled already.", invocation.project);
        return 0;
    }
    if (review != NULL)
        aj_past_runs_set_project(&invocation, review->project);
    return review != NULL && aj_review_lock(review, error) &&
                   aj_review_command_gain_access(error) &&
                   aj_review_command_apply(&invocation, review, paths, arguments->force, error)
               ? 0
               : AJ_EXIT_FAILED;
}

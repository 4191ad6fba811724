#include "review/discard.h"
#include "cli/commands.h"
#include "cli/review_commands.h"
#include "common/error.h"
#include "common/text.h"
#include "review/applying.h"

static gboolean take_back_apply(const AjStore *store, const AjReview *review, gboolean force,
                                GError **error)
{
    g_autoptr(GPtrArray) spared = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GError) failure = NULL;
    gboolean is_done = FALSE;

    if (!aj_review_command_gain_access(&failure) ||
        !aj_applying_roll_back(store, review, spared, &is_done, &failure)) {
        if (!force)
            return aj_fail(error,
                           "an apply was cut short, and cannot be taken back: %.*s; mend that and "
                           "try again, or leave it as it is with agentjail discard --force",
                           (int)strcspn(failure->message, ";"), failure->message);
        is_done = FALSE;
    }
    aj_print(is_done ? "An apply was cut short, and what it had changed is taken back."
                     : "An apply was cut short, and what it had changed stays so.");
    for (guint i = 0; is_done && i < spared->len; i++)
        aj_print("Left alone: %s, which you have changed since.", (const char *)spared->pdata[i]);
    return TRUE;
}

gboolean aj_review_command_discard(const AjStore *store, AjReview *review, gboolean force,
                                   GError **error)
{
    if ((aj_journal_exists(review->directory) && !take_back_apply(store, review, force, error)) ||
        !aj_review_drop(review, error))
        return FALSE;
    aj_print("Discarded the review of %s.", review->project);
    return TRUE;
}

static gboolean discard_paths(AjReview *review, const GPtrArray *paths, GError **error)
{
    gboolean is_dropped;

    if (aj_journal_exists(review->directory))
        return aj_fail(error, "the last agentjail apply here was cut short; run it again first, "
                              "or discard the whole review");
    if (!aj_review_command_gain_access(error) ||
        !aj_review_discard_paths(review, paths, &is_dropped, error))
        return FALSE;
    aj_print("Discarded the changes to %u path%s.", paths->len, paths->len == 1 ? "" : "s");
    aj_print(is_dropped ? "Nothing is left under review." : "The rest is still under review.");
    return TRUE;
}

int aj_cli_discard(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };
    g_autoptr(GPtrArray) paths = aj_past_runs_begin(&invocation, arguments, error);
    g_autoptr(AjReview) review =
        paths == NULL
            ? NULL
            : aj_review_find(&invocation.store, invocation.project, arguments->run, error);

    if (review == NULL || !aj_review_lock(review, error))
        return AJ_EXIT_FAILED;

    /* A path above the project is refused, since it is more likely a slip than a wish. */
    gboolean is_whole = paths->len == 0 ||
                        g_ptr_array_find_with_equal_func(paths, review->project, g_str_equal, NULL);
    gboolean is_done =
        is_whole ? aj_review_command_discard(&invocation.store, review, arguments->force, error)
                 : discard_paths(review, paths, error);
    return is_done ? 0 : AJ_EXIT_FAILED;
}

#include "changes/journal.h"
#include "cli/commands.h"
#include "cli/review_commands.h"
#include "common/error.h"
#include "common/text.h"

gboolean aj_review_command_discard(AjReview *review, GError **error)
{
    g_autoptr(AjJournal) journal = aj_journal_open(review->directory, NULL);
    gboolean was_begun = aj_journal_exists(review->directory);

    if ((was_begun && journal != NULL &&
         !aj_journal_remove_temp_files(journal, review->roots, error)) ||
        !aj_review_drop(review, error))
        return FALSE;
    aj_print("Discarded the review of %s.", review->project);
    if (was_begun)
        aj_print("An apply was cut short, and what it had changed stays so.");
    return TRUE;
}

int aj_cli_discard(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };
    g_autoptr(GPtrArray) no_paths = g_ptr_array_new();
    g_autoptr(AjReview) review = aj_review_command_find(&invocation, arguments, no_paths, error);

    return review != NULL && aj_review_lock(review, error) &&
                   aj_review_command_discard(review, error)
               ? 0
               : AJ_EXIT_FAILED;
}

/* What the user is told at exit. Nothing is printed earlier, since the agent owns the screen. */
#pragma once

#include "store/summaries.h"

typedef struct AjSummary AjSummary;

AjSummary *aj_summary_new(void);
void aj_summary_free(AjSummary *summary);

/*
 * Only for decide.c. `program` may be NULL. `cure` says how to allow it, or why one cannot. Returns
 * the new line's number, or -1 if none was added.
 */
int aj_summary_add_refusal(AjSummary *summary, const char *subject, const char *program,
                           const char *cure);

/* Reports an effect of the policy that is not a refusal. Repeats are dropped. */
void aj_summary_add_notice(AjSummary *summary, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* A notice that would be the same at every exit, and so is printed only at the first. */
void aj_summary_add_standing_notice(AjSummary *summary, const char *format, ...)
    G_GNUC_PRINTF(2, 3);

/* Reports a failure, which is printed even when `quiet`. Repeats are dropped. */
void aj_summary_add_warning(AjSummary *summary, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Keeps a line from being printed. It stays in the stored summary, for `agentjail log`. */
void aj_summary_withdraw(AjSummary *summary, int number);

/* Withdraws the refusals and notices that offer this option as their cure. */
void aj_summary_withdraw_offering(AjSummary *summary, const char *option);

/* Withdraws the standing notices that this repository has had, and records the others. */
void aj_summary_withdraw_told(AjSummary *summary, const AjStore *store, const char *repository);

/* Stores the lines so far, and each later one as it is added. Takes `stored`. */
void aj_summary_store(AjSummary *summary, AjStoredSummary *stored);

/* If nobody can have seen the lines, as after a hang-up, they stay for the project's next run. */
void aj_summary_print(AjSummary *summary, const char *run_id, gboolean quiet);

/* Nobody reads this process's standard error any more, so the lines stay for whoever asks. */
void aj_summary_lose_reader(AjSummary *summary);

/* Prints a run's stored AjSummaryLines. Returns whether all of them were written. */
gboolean aj_summary_print_lines(const GArray *lines, const char *run_id, gboolean quiet);

/* Prints what earlier runs in the project could not. */
void aj_summary_print_unshown(const AjStore *store, const char *project, gboolean quiet);

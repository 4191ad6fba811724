/* What the user is told at exit. Nothing is printed before: the agent owns the screen. */
#pragma once

#include "decide/refusals.h"

typedef struct AjSummary AjSummary;

/* `wants` is NULL but for `agentjail learn`. */
AjSummary *aj_summary_new(AjRefusals *refusals);
AjRefusals *aj_summary_refusals(const AjSummary *summary);

void aj_summary_free(AjSummary *summary);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjSummary, aj_summary_free)

/* `program` may be NULL. `advice` is the cure, or why there is none. */
void aj_summary_add_refusal(AjSummary *summary, const char *subject, const char *program,
                            const char *advice);

/* The policy got in the way in some other manner. Each is printed only once. */
void aj_summary_add_notice(AjSummary *summary, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Something went wrong. It is printed even when `quiet`, and only once. */
void aj_summary_add_warning(AjSummary *summary, const char *format, ...) G_GNUC_PRINTF(2, 3);

void aj_summary_print(const AjSummary *summary, const char *run_id, gboolean quiet);

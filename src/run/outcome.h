/* Turns the end of a command, a run's or an exec's, into an exit status and an error. */
#pragma once

#include <glib.h>

typedef struct {
    int wait_status;  /* the command's, unless it timed out */
    int exec_failure; /* an errno, or 0 */
    gboolean timed_out;
    /* The user's Ctrl-C or Ctrl-\ ended the command, so a calling script should end too. */
    gboolean from_keyboard;
} AjJobEnd;

typedef struct {
    int status;
    int signal; /* what killed the command, or 0 */
    gboolean signal_from_keyboard;
} AjOutcome;

/* What the errors say. */
typedef struct {
    const char *program;
    const char *if_missing; /* the whole message for a program that is not found */
    const char *time_limit; /* as the user wrote it; NULL for no error at the limit */
    gboolean has_command_rules;
} AjOutcomeTexts;

/* The signal that killed the command, or 0. */
int aj_job_end_signal(const AjJobEnd *end);

/* Fills in `outcome`. Fails if the command timed out or could not be run. */
gboolean aj_outcome_conclude(const AjJobEnd *end, const AjOutcomeTexts *texts, AjOutcome *outcome,
                             GError **error);

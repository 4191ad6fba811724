/*
 * Decides whether a command may run, and takes a checkpoint before one that destroys files.
 * Commands come from stand-ins or from the seccomp listener.
 */
#pragma once

#include "services/checkpointer.h"

typedef struct {
    pid_t process;
    pid_t starter;    /* the process that questions and the log name; 0 for its parent */
    const char *name; /* the last part of the executed path */
    char **arguments; /* after argv[0] */
    gboolean is_cut_short;
} AjCommand;

typedef struct AjCommandRules AjCommandRules;

/* A command that waits for the user's answer, or for a checkpoint. */
typedef struct AjAttempt AjAttempt;

/* `refusal` is an escaped line that says why the command must not run, or NULL. */
typedef void (*AjCommandJudged)(const char *refusal, gpointer data);

/* *checkpointer is read for each command, and is NULL while there is none. */
AjCommandRules *aj_command_rules_new(AjDecider *decider, AjCheckpointer *const *checkpointer);
void aj_command_rules_free(AjCommandRules *rules);

/* A quick test: whether any command with this name could be logged, refused or held up. */
gboolean aj_command_rules_concern(const AjCommandRules *rules, const char *name);

/* Whether every command with this name and these options runs at once, whatever its operands. */
gboolean aj_command_rules_always_pass(const AjCommandRules *rules, const AjCommand *command);

/* Calls `done`, perhaps before returning. *handle is set only while the command waits. */
void aj_command_rules_judge(AjCommandRules *rules, const AjCommand *command, AjCommandJudged done,
                            gpointer data, AjAttempt **handle);

/* Makes sure that `done` is not called. Does nothing if *handle is NULL. */
void aj_attempt_cancel(AjAttempt **handle);

/* For the commands that work on what a run has left: `diff`, `apply`, `discard` and `undo`. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "cli/invocation.h"

/* Calls aj_invocation_init(), and returns the paths on the command line, made absolute. */
GPtrArray *aj_past_runs_begin(AjInvocation *invocation, AjArguments *arguments, GError **error);

/* Opens the project's checkpoints. A jail may have removed .git, so this may change the project. */
AjCheckpointStore *aj_past_runs_open(AjInvocation *invocation, const AjArguments *arguments,
                                     GError **error);

/* Makes `project` the invocation's project, without its profile. */
void aj_past_runs_set_project(AjInvocation *invocation, const char *project);

/* Returns the rules of the run's profile and of the project, without any that no longer load. */
AjPolicy *aj_past_run_policy(AjInvocation *invocation, const char *run, GError **error);

/* Returns the patterns of that policy's `watch` rules. */
GPtrArray *aj_past_run_watched(AjInvocation *invocation, const char *run, GError **error);

/* Turns the command line and the environment into a policy and a plan, for every subcommand. */
#pragma once

#include "cli/consent.h"
#include "cli/options.h"
#include "jail/backend.h"
#include "plan/plan.h"
#include "store/store.h"

typedef struct {
    AjContext context;
    AjStore store;
    char *home;
    char *directory;
    char *project;
    char *repository;
    char *doubted_repository; /* see aj_worktrees_find_repository() */
    char *project_file;
    char *answers_file;
    char *common_answers_file;
    char *grants_file;
    /* Each is NULL if the helper is not installed. */
    char *broker_program;
    char *prompt_program;
    AjPolicy *policy;
    const AjBackend *backend;
    const AjPlan *plan;
    gboolean verdicts_only; /* see AjPlanRequest */
} AjInvocation;

/* Finds the home and agentjail's directories. */
gboolean aj_invocation_init_store(AjInvocation *invocation, GError **error);

/* Finds the home, agentjail's directories and the project. */
gboolean aj_invocation_init(AjInvocation *invocation, const AjArguments *arguments, GError **error);
void aj_invocation_clear(AjInvocation *invocation);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjInvocation, aj_invocation_clear)

/* Fails while a jail runs in the project. */
gboolean aj_invocation_check_idle(const AjInvocation *invocation, GError **error);

/* `profile` is the PROFILE of the command line, or NULL. */
gboolean aj_invocation_load_policy(AjInvocation *invocation, const AjArguments *arguments,
                                   const char *profile, AjTrustMode trust, GError **error);

gboolean aj_invocation_make_plan(AjInvocation *invocation, gboolean from_profile, char **command,
                                 GError **error);

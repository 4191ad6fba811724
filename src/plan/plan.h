/*
 * A plan is a policy applied to this machine as it is now. Making one only reads. It holds every
 * refusal and warning that is known before a run starts, and is never changed afterwards.
 */
#pragma once

#include "plan/features.h"
#include "plan/git_masks.h"
#include "plan/layout.h"
#include "plan/machine.h"

typedef struct AjPlan AjPlan;

/* A file of certificates that one of git's http.sslCAInfo settings names. */
typedef struct {
    const char *path;
    const char *hosts; /* a glob of those for which the keeper may trust it too, or NULL */
} AjGitAuthority;

typedef struct {
    const AjPolicy *policy;
    /* agentjail's own directories, which no grant can show. */
    const char *const *own_directories;
    /* agentjail itself, then its helpers. No grant can make one writable. */
    const char *const *own_programs;
    AjWriteHistory history;
    /* The command, which may be empty. With `from_profile`, the arguments for the profile's. */
    char **arguments;
    gboolean from_profile;
    /* The back end's features, and its check that it can enforce the plan, which may be NULL. */
    AjFeatures features;
    gboolean (*check)(const AjPlan *plan, GPtrArray *warnings, GError **error);
    int landlock_abi;
    AjListenerProbe listener_is_taken;
    /* For `why`: skips the checks that change no verdict. Such a plan must never be run. */
    gboolean verdicts_only;
} AjPlanRequest;

struct AjPlan {
    const AjPlan *start; /* the plan that the run began with, which may be this one */
    const AjPolicy *policy;
    AjFeatures features;
    AjMachine machine;
    AjFileMap *files;
    AjRepository repository;
    GPtrArray *overlaid; /* the real paths under review; none lies inside another */
    GPtrArray *caches;   /* the jail's paths that it shares with other worktrees */
    AjLayout *layout;
    AjGitMasks *git_masks;         /* NULL if git could meet no mask */
    GPtrArray *secret_git_configs; /* the real paths of those with a secret and a private copy */
    GStrv command;
    char *program;              /* the file to run; NULL to search for command[0] inside the jail */
    GStrv environment;          /* without the secrets, and what a run adds: see run_inputs.h */
    char *executable;           /* the path of agentjail itself */
    const char *ssh_agent;      /* the host's agent socket if the jail has a socket for it */
    GPtrArray *secrets;         /* AjSecretSource */
    GPtrArray *skipped_secrets; /* the rules of those that have no value */
    GArray *git_authorities;    /* AjGitAuthority */
    GPtrArray *warnings;
};

const AjPlan *aj_plan_new(const AjPlanRequest *request, GError **error);

/* The jail's XDG_RUNTIME_DIR. */
char *aj_plan_runtime_directory(const AjPolicy *policy);

/* Returns an AjPidFile for each server that now works where the jail can write. */
GArray *aj_plan_find_servers(const AjPlan *plan);

/* Expands a path in a setting to the jail's own name for it. NULL unless it is absolute. */
char *aj_plan_expand_in_home(const AjPlan *plan, const char *setting);

/* `plan` may be NULL. */
void aj_plan_free(const AjPlan *plan);

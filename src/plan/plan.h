/* A policy made concrete for this machine and this moment. Making one changes nothing. */
#pragma once

#include "plan/features.h"
#include "plan/layout.h"

/* In the jail: what `why` and `explain` work from. */
#define AJ_POLICY_COPY "/.agentjail-policy"

/* With a keeper: every certificate that the jail trusts, and only those beyond the system's. */
#define AJ_TRUST_BUNDLE "/.agentjail-trust.pem"
#define AJ_TRUST_EXTRA "/.agentjail-trust-extra.pem"

typedef struct {
    const AjPolicy *policy;
    /* agentjail's own directories, which no grant reaches. */
    const char *const *own_directories;
    /* agentjail, which the jail can run, and then its helpers. No grant makes one writable. */
    const char *const *own_programs;
    AjWriteHistory history;
    /* With `from_profile`, what follows the profile's command; else the whole, perhaps empty. */
    char **arguments;
    gboolean from_profile;
    AjFeatures features;
} AjPlanRequest;

typedef struct {
    const AjPolicy *policy;
    AjFileMap *files;
    AjRepository repository;
    AjFeatures features;
    GPtrArray *overlaid; /* the real paths under review; none lies in another */
    AjLayout *layout;
    GStrv command;
    char *program; /* the file to run; NULL to look for command[0] inside */
    GStrv environment;
    char *executable; /* agentjail's own */
    char *hosts_file;
    char *users_file;
    const char *ssh_agent; /* the host's socket, where the jail is lent it; else NULL */
    GString *policy_copy;  /* for AJ_POLICY_COPY; set by whoever runs the plan */
    GString *trust_bundle; /* both NULL where no host is kept */
    GString *trust_extra;
} AjPlan;

AjPlan *aj_plan_new(const AjPlanRequest *request, GError **error);
void aj_plan_free(AjPlan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjPlan, aj_plan_free)

/* Refuses what this kernel could not enforce, and adds warnings to the file map. */
gboolean aj_plan_check_kernel(const AjPlan *plan, int landlock_abi, GError **error);

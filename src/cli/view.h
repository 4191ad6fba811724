/* The data behind `explain` and `why`. It comes from a plan or, in a jail, from the policy copy. */
#pragma once

#include "cli/invocation.h"
#include "plan/reach.h"
#include "plan/run_inputs.h"

typedef struct {
    const char *name;
    const char *hosts;   /* "" if it is unbound; NULL if it has no value, and so is skipped */
    const char *command; /* the source of its value; both are NULL for the environment */
    const char *file;
} AjViewSecret;

typedef struct {
    const AjPolicy *policy;
    const char *program; /* may be NULL */
    GPtrArray *implied;  /* the rules that agentjail added by itself, where they have an effect */
    GArray *secrets;     /* AjViewSecret */
    GPtrArray *warnings;
    GHashTable *reach;
    AjLimitMethod method[AJ_LIMIT_COUNT];

    struct AjSecretTable *own_secrets; /* may be NULL */

    /* Set only in a view that was read from a copy, which owns them. */
    GString *copy;
    AjContext context;
    AjPolicy *own_policy;
} AjView;

/* The view borrows from its arguments, which aj_secrets_start() has filled in. */
AjView *aj_view_from_plan(const AjPlan *plan, const struct AjSecretTable *secrets,
                          const GPtrArray *warnings);

/* In a jail, returns that jail's view. Elsewhere it plans the command line, using `invocation`. */
AjView *aj_view_open(AjInvocation *invocation, const AjArguments *arguments, const char *profile,
                     GError **error);

void aj_view_free(AjView *view);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjView, aj_view_free)

/* The copy is read only by the program that wrote it, so it needs no format version. */
GString *aj_view_write_copy(const AjView *view);
/* Takes `copy`. */
AjView *aj_view_read_copy(GString *copy, GError **error);

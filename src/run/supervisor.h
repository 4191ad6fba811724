/* One run, from its plan to its summary. */
#pragma once

#include "decide/refusals.h"
#include "jail/backend.h"
#include "net/keeper_link.h"
#include "plan/plan.h"
#include "run/outcome.h"
#include "store/reviews.h"

/* For `agentjail start`. `leave_caller` is called once the command has started. */
typedef struct {
    gboolean (*leave_caller)(const char *id, gpointer data, GError **error);
    gpointer data;
} AjStarter;

typedef struct {
    const AjPlan *plan;
    const AjBackend *backend;
    const AjRunInputs *inputs;
    /* Writes what `why` and `explain` read in the jail. */
    GString *(*copy_policy)(const AjPlan *plan, const AjRunInputs *inputs);
    AjKeeperLink *keeper;
    const AjStore *store;
    AjReview *review;           /* set if the plan has overlays; the run is added to it */
    AjRefusals *refusals;       /* collects what is refused; may be NULL */
    const char *name;           /* may be NULL */
    const char *profile;        /* names the kept home: a profile's name, or a file's path */
    const char *install_hint;   /* for a command that is not found; may be NULL */
    const char *failure_hint;   /* for a command that exits with an error; may be NULL */
    const char *broker_program; /* needed for the allowlist only */
    const char *prompt_program; /* NULL if it is not installed */
    const AjStarter *starter;   /* NULL for a run on the caller's streams */
    gboolean has_options;       /* the command line changes what the profile allows */
    gboolean quiet;
} AjRunRequest;

/* Fills in `outcome` even if it fails. */
gboolean aj_supervise(const AjRunRequest *request, AjOutcome *outcome, GError **error);

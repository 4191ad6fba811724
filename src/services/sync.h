/*
 * Keeps each `sync` file the same on the host and in the jail's private directory. A `login` file
 * is watched with them, but its changes go only into the jail.
 */
#pragma once

#include "decide/summary.h"
#include "plan/run_context.h"
#include "secrets/logins.h"

typedef struct AjSync AjSync;

/* Takes `directory`. Reconciles the two copies now, and whenever one of them changes. */
AjSync *aj_sync_new(const AjRunContext *run, AjLogins *logins, int directory, AjSummary *summary);

/* Reconciles them one last time. */
void aj_sync_free(AjSync *sync);

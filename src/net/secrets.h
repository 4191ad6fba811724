/* A run's secrets: their values go into the keeper's vault, and placeholders into the plan. */
#pragma once

#include "plan/plan.h"

typedef struct {
    GPtrArray *hosts; /* for each secret, a GArray of AjDestination */
    int vault;        /* in memory; -1 where the run has no secret and no HTTP rule */
} AjSecrets;

/* This runs the commands that the user has named for them. */
gboolean aj_secrets_gather(AjSecrets *secrets, AjPlan *plan, GError **error);
/* A vault with no secret, on which to try a keeper. */
gboolean aj_secrets_make_empty(AjSecrets *secrets, GError **error);
void aj_secrets_clear(AjSecrets *secrets);

/* A bit for each secret that this server may get. */
guint64 aj_secrets_for_server(const AjSecrets *secrets, const char *host, guint16 port);

/* A run's secrets. The values go into the keeper's vault, and placeholders into the jail. */
#pragma once

#include "plan/plan.h"
#include "plan/run_inputs.h"

typedef struct {
    GPtrArray *hosts; /* for each secret, a GArray of AjDestination */
    int vault;        /* a memfd; -1 if the run has no secret and no HTTP rule */
} AjSecrets;

/* Reads the secrets, running their commands. Adds placeholders and trust files to `inputs`. */
gboolean aj_secrets_gather(AjSecrets *secrets, const AjPlan *plan, AjRunInputs *inputs,
                           GError **error);

/* Makes a vault with no secret, with which `doctor` tests the keeper. */
gboolean aj_secrets_make_empty(AjSecrets *secrets, GError **error);
void aj_secrets_clear(AjSecrets *secrets);

/* Returns a mask with one bit set for each secret that may be sent to this server. */
guint64 aj_secrets_for_server(const AjSecrets *secrets, const char *host, guint16 port);

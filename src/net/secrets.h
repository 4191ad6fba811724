/* A run's secrets. The values go into the keeper's vault, and placeholders into the jail. */
#pragma once

#include "net/connection.h"
#include "plan/plan.h"
#include "plan/run_inputs.h"
#include "protocol/keeper_protocol.h"

typedef struct {
    GPtrArray *hosts;  /* for each secret, a GArray of AjSecretHost */
    GArray *api_hosts; /* AjSecretHost */
    int vault;         /* a memfd; -1 if the run needs no keeper */
} AjSecrets;

/* Reads the secrets, running their commands. Adds placeholders and trust files to `inputs`. */
gboolean aj_secrets_gather(AjSecrets *secrets, const AjPlan *plan, AjRunInputs *inputs,
                           GError **error);

/* Makes a vault with no secret, with which `doctor` tests the keeper. */
gboolean aj_secrets_make_empty(AjSecrets *secrets, GError **error);
void aj_secrets_clear(AjSecrets *secrets);

gboolean aj_secrets_is_api_host(const AjSecrets *secrets, const AjConnection *connection);

/* Fills in the host of a CLIENT order, and the secrets that the connection's server may get. */
void aj_secrets_fill_order(const AjSecrets *secrets, const AjConnection *connection,
                           AjKeeperMessage *order);

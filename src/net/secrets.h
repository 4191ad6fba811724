/* Which hosts go through the keeper, and which of them may get which secret. */
#pragma once

#include "net/connection.h"
#include "plan/plan.h"
#include "plan/run_inputs.h"
#include "protocol/keeper_protocol.h"
#include "secrets/logins.h"

typedef struct {
    const AjSecretTable *table;
    AjLogins *logins;
    AjRunInputs *inputs;
    GArray *api_hosts; /* AjSecretHost */
    int trust;         /* a memfd for AJ_KEEPER_TRUST; -1 if the run needs no keeper */
} AjSecrets;

/* Adds the trust files to `inputs`, if the run needs a keeper. */
gboolean aj_secrets_init(AjSecrets *secrets, const AjPlan *plan, AjRunInputs *inputs,
                         GError **error);

/* Fails where aj_secrets_init() would for lack of root certificates, so that `explain` can too. */
gboolean aj_secrets_check_roots(const AjPlan *plan, const AjLogins *logins, AjRunInputs *inputs,
                                GError **error);

/* With no secret and no host, so that `doctor` can test the keeper. */
gboolean aj_secrets_init_empty(AjSecrets *secrets, GError **error);
void aj_secrets_clear(AjSecrets *secrets);

/* Keeps core files and the user's other processes from the secrets. This is never undone. */
gboolean aj_secrets_shield(const AjSecrets *secrets, GError **error);

gboolean aj_secrets_is_api_host(const AjSecrets *secrets, const AjConnection *connection);

/* Fills in a CLIENT order and has_plain_secret. Returns whether the server may get a secret. */
gboolean aj_secrets_fill_order(const AjSecrets *secrets, AjConnection *connection,
                               AjKeeperMessage *order);

/* A text that differs whenever the connection may carry other secrets than before. */
char *aj_secrets_list_bound(const AjSecrets *secrets, const AjConnection *connection);

/* Whether one request may carry the secret. `path` is normalised, or empty if it is not known. */
gboolean aj_secrets_may_send(const AjSecrets *secrets, const AjSecretEntry *entry,
                             const AjConnection *connection, gboolean is_tls, const char *path);

/* The login's token endpoint that a request to `path` may be for, or NULL. */
const AjSecretHost *aj_secrets_find_endpoint(const AjSecrets *secrets, const AjLogin *login,
                                             const AjConnection *connection, const char *path);

/* A login that has such an endpoint, or NULL. One whose endpoint is known comes first. */
const AjLogin *aj_secrets_find_login(const AjSecrets *secrets, const AjConnection *connection,
                                     const char *path);

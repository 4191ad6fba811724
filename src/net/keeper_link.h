/* The supervisor's side of the keeper, which starts at first use and is replaced if it dies. */
#pragma once

#include "net/egress.h"
#include "net/secrets.h"

typedef struct AjKeeperLink AjKeeperLink;

/* Adds to `inputs` the placeholders and, if the run needs a keeper, the keeper's CA. */
AjKeeperLink *aj_keeper_link_new(const AjPlan *plan, AjRunInputs *inputs, GError **error);
void aj_keeper_link_free(AjKeeperLink *link);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjKeeperLink, aj_keeper_link_free)

/* Whether a keeper starts here, confines itself and makes a CA. */
gboolean aj_keeper_link_try(GError **error);

/*
 * If the host has secrets or HTTP rules, or is in api-hosts, gives the connection's client to the
 * keeper, and puts a socket to the keeper in its place. FALSE if that was needed and failed.
 */
gboolean aj_keeper_link_interpose(AjKeeperLink *link, AjEgress *egress, AjConnection *connection);

AjSecrets *aj_keeper_link_secrets(AjKeeperLink *link);

/* Ends the keeper, and forgets its connections and requests. */
void aj_keeper_link_stop(AjKeeperLink *link);

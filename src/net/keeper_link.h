/* The keeper as the supervisor sees it. It starts at first use, and is replaced if it dies. */
#pragma once

#include "net/egress.h"
#include "plan/plan.h"
#include "plan/run_inputs.h"

typedef struct AjKeeperLink AjKeeperLink;

/* Adds to `inputs` the placeholders and, if the run needs a keeper, the keeper's CA. */
AjKeeperLink *aj_keeper_link_new(const AjPlan *plan, AjRunInputs *inputs, GError **error);
void aj_keeper_link_free(AjKeeperLink *link);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjKeeperLink, aj_keeper_link_free)

/* Whether a keeper starts here, confines itself and makes a CA. */
gboolean aj_keeper_link_try(GError **error);

/*
 * Where the passage is to a kept host, the keeper takes *client, and a socket to the keeper takes
 * its place. FALSE where that was needed and could not be done.
 */
gboolean aj_keeper_link_interpose(AjKeeperLink *link, const AjEgress *egress, AjConnection *passage,
                                  int *client);

/* Before the egress is freed. */
void aj_keeper_link_stop(AjKeeperLink *link);

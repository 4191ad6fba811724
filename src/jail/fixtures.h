/* What every jail has of its own, whatever the grants: its files, sockets, terminals and /proc. */
#pragma once

#include "common/landlock.h"
#include "jail/plan.h"

typedef struct {
    const AjPlan *plan;
    AjLandlock *landlock;
    int root;
    int backstage; /* which /proc covers */
} AjFixtureSite;

/* Without that service, *ssh_agent_listener is -1. */
gboolean aj_fixtures_place(const AjFixtureSite *site, int *browser_listener,
                           int *ssh_agent_listener, GError **error);

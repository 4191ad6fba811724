/* Serves agentjail in the jail: `request`, which can only ask the user, and `why` and `explain`. */
#pragma once

#include "net/ports.h"
#include "run/run.h"

typedef struct AjRequests AjRequests;

/* Takes `listener`. */
AjRequests *aj_requests_new(const AjRun *run, AjPorts *ports, int listener);
void aj_requests_free(AjRequests *requests);

/* Call when the plan has been replaced. */
void aj_requests_follow(AjRequests *requests);

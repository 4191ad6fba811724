/* Answers the system calls that the filters refuse, so that the summary and `learn` name them. */
#pragma once

#include "decide/decide.h"
#include "jail/seccomp_listener.h"

typedef struct AjRefusedCalls AjRefusedCalls;

AjRefusedCalls *aj_refused_calls_new(AjDecider *decider, AjSeccompListener *listener);
void aj_refused_calls_free(AjRefusedCalls *self);

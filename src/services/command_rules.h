/* Enforces [commands] on each execve() and execveat() in the jail. */
#pragma once

#include "decide/decide.h"
#include "jail/seccomp_listener.h"

typedef struct AjCommandRules AjCommandRules;

AjCommandRules *aj_command_rules_new(AjDecider *decider, AjSeccompListener *listener);
void aj_command_rules_free(AjCommandRules *rules);

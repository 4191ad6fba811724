/*
 * Applies the command rules to each execve() and execveat(), where stand-ins cannot. A signal can
 * make such a call fail with EINTR.
 */
#pragma once

#include "jail/seccomp_listener.h"
#include "services/command_rules.h"

typedef struct AjExecListener AjExecListener;

AjExecListener *aj_exec_listener_new(AjCommandRules *rules, AjSeccompListener *listener);
void aj_exec_listener_free(AjExecListener *self);

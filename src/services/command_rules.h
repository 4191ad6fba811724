/* Enforces [commands], on each execve() and execveat() in the jail. */
#pragma once

#include "decide/audit.h"
#include "decide/questions.h"
#include "jail/seccomp_listener.h"

typedef struct {
    const AjPolicy *policy;
    AjAudit *audit;
    AjSummary *summary;
    AjQuestions *questions;
    AjSeccompListener *notifier;

    /* The last refusal, which a search through PATH meets again at each further directory. */
    pid_t refused_caller;
    const AjRule *refused_rule;
    gint64 refused_until;
    gint64 silent_until; /* set when telling a caller has made us wait */
} AjCommandRules;

/* `guard` must outlive the notifier and the questions. */
void aj_command_rules_start(AjCommandRules *guard);

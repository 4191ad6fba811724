/* Lends the host's SSH agent: the jail can list its keys and, by verdict, sign. */
#pragma once

#include "decide/audit.h"
#include "decide/questions.h"
#include "plan/plan.h"

typedef struct {
    const AjPlan *plan;
    AjAudit *audit;
    AjSummary *summary;
    AjQuestions *questions;
} AjSshAgentSetup;

typedef struct AjSshAgent AjSshAgent;

/* Takes `listener`. It must outlive the questions. */
AjSshAgent *aj_ssh_agent_new(const AjSshAgentSetup *setup, int listener);
void aj_ssh_agent_free(AjSshAgent *service);

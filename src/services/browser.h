/* Opens the jail's links on the host, and lets a login's callback in. */
#pragma once

#include "decide/audit.h"
#include "decide/questions.h"
#include "net/ports.h"
#include "plan/plan.h"

typedef struct {
    const AjPlan *plan;
    AjAudit *audit;
    AjSummary *summary;
    AjQuestions *questions;
    AjPorts *ports;
} AjBrowserSetup;

typedef struct AjBrowser AjBrowser;

/* Takes `listener`. It must outlive the questions. */
AjBrowser *aj_browser_new(const AjBrowserSetup *setup, int listener);
void aj_browser_free(AjBrowser *browser);

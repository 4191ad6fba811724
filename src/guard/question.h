/* Shows the changes that a run has left waiting, and asks once whether to put them in place. */
#pragma once

#include "decide/decide.h"
#include "store/held.h"

typedef struct {
    gboolean has_terminal;
    const gboolean *stop_wanted; /* set from the main loop, it counts as a no */
} AjAsking;

/* With no `asking`, the changes just wait. The summary gets one line about those that do. */
void aj_ask_about_held(AjDecider *decider, const AjAsking *asking);

/* Returns that line for one run's changes, or NULL if it has none. */
char *aj_describe_held(const AjHeld *held, const char *run);

/* The user's side of `agentjail attach`: this terminal, relayed to a started jail's. */
#pragma once

#include "store/store.h"

typedef struct {
    int control;                              /* a connection to the run's control socket */
    gboolean (*has_questions)(gpointer data); /* is called about once a second */
    gpointer data;
    const AjStore *store;
    const char *run;
} AjAttachSetup;

typedef enum {
    AJ_ATTACH_FAILED,
    AJ_ATTACH_DETACHED,
    AJ_ATTACH_COMMAND_ENDED,
} AjAttachEnd;

/* Standard input and output must be the terminal. On return its modes are as they were. */
AjAttachEnd aj_attach(const AjAttachSetup *setup, GError **error);

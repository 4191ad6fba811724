/* The supervisor's part in `agentjail exec`: it logs each, and connects its client to init. */
#pragma once

#include "run/run.h"

typedef struct AjExecServer AjExecServer;

AjExecServer *aj_exec_server_new(const AjRun *run);
void aj_exec_server_free(AjExecServer *server);

/* An AjControlHandler for AJ_CONTROL_EXEC. */
void aj_exec_server_handle(int socket, const AjFrame *frame, gpointer data);

/*
 * The terminal of a started jail. It always takes the command's output, records it, and passes it
 * to each `agentjail attach`. No client can make the command wait.
 */
#pragma once

#include "decide/summary.h"
#include "plan/run_context.h"
#include "protocol/frame.h"

typedef struct AjDetachedTerminal AjDetachedTerminal;

/* Takes `master`, and gives it the size of the caller's terminal, if there is one. */
AjDetachedTerminal *aj_detached_terminal_new(const AjRunContext *run, AjSummary *summary,
                                             int master, GError **error);

/* An AjControlHandler for AJ_CONTROL_ATTACH. */
void aj_detached_terminal_attach(int socket, const AjFrame *request, gpointer data);

/* Once the jail has ended: passes its last output on, and closes every connection. */
void aj_detached_terminal_close(AjDetachedTerminal *terminal);

void aj_detached_terminal_free(AjDetachedTerminal *terminal);

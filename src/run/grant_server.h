/* Serves `agentjail grant` and `agentjail revoke` on the control socket. */
#pragma once

#include "protocol/frame.h"
#include "run/run.h"

/* An AjControlHandler, whose data is the AjRun. */
void aj_grant_server_handle(int socket, const AjFrame *request, gpointer data);

/* Sends `error`, or if that is NULL, the notes on the change that was just made, and then a yes. */
void aj_grant_server_reply(const AjRun *run, int socket, const GError *error);
void aj_grant_server_send_note(int socket, const char *text);

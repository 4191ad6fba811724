/* Serves `agentjail grant` and `agentjail revoke` on the control socket. */
#pragma once

#include "protocol/frame.h"
#include "run/run.h"

/* An AjControlHandler, whose data is the AjRun. */
void aj_grant_server_handle(int socket, const AjFrame *request, gpointer data);

/* What the user should know about `rules`, which have just been granted. It may be NULL. */
void aj_grant_server_send_notes(const AjRun *run, int socket, const GPtrArray *rules);
void aj_grant_server_send_note(int socket, const char *text);

/* Sends `error`, or a yes if that is NULL. Returns FALSE if the client has gone. */
gboolean aj_grant_server_reply(int socket, const GError *error);

/* Says at which port of the host a published port is. */
void aj_grant_server_send_port(const AjRun *run, int socket, const AjRule *rule);

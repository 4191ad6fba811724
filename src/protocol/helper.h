/* Starting the helper programs. */
#pragma once

#include <glib.h>

#define AJ_INIT_NAME "agentjail-init"
#define AJ_BROKER_NAME "agentjail-broker"
#define AJ_KEEPER_NAME "agentjail-keeper"
#define AJ_PROMPT_NAME "agentjail-prompt"
#define AJ_ATTACH_NAME "agentjail-attach"
#define AJ_SCOPE_NAME "agentjail-scope"
#define AJ_DIFF_NAME "agentjail-diff"

/* Starts it in its own session, and returns our end of its socket. `environment` may be NULL. */
int aj_helper_spawn(const char *program, char **environment, GPid *pid, GError **error);

/*
 * As aj_message_send(). That the helper has ended is no failure here: the next read shows it, after
 * the reason that it may have given.
 */
gboolean aj_helper_send(int socket, const void *message, gsize size, int fd);

/* Reads the message in which it says how its start went, and kills it. */
gboolean aj_helper_hear_and_kill(const char *program, int socket, GPid *pid, void *message,
                                 gsize size, GError **error);

/* Kills and reaps it, unless *pid is 0, which it then becomes. */
void aj_helper_kill(GPid *pid);

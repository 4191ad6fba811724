/* The helper programs: how agentjail starts one, and how one starts and confines itself. */
#pragma once

#include <glib.h>

#include "common/filter.h"
#include "protocol/greeting.h"

#define AJ_ATTACH_NAME "agentjail-attach"
#define AJ_BROKER_NAME "agentjail-broker"
#define AJ_DIFF_NAME "agentjail-diff"
#define AJ_INIT_NAME "agentjail-init"
#define AJ_KEEPER_NAME "agentjail-keeper"
#define AJ_LOGIN_HELPER_NAME "agentjail-login"
#define AJ_PARSE_NAME "agentjail-parse"
#define AJ_PROMPT_NAME "agentjail-prompt"
#define AJ_SCOPE_NAME "agentjail-scope"
#define AJ_STAND_IN_NAME "agentjail-stand-in"

/* In agentjail. */

/* Appends the path of every helper that is installed. A jail must not be able to change them. */
void aj_helper_list_programs(GPtrArray *paths);

/*
 * Starts a helper in a session of its own, checks its version, and returns our end of its socket.
 * On failure no process is left, and *pid is 0. `environment` may be NULL.
 */
int aj_helper_spawn(const char *program, char **environment, GPid *pid, GError **error);

/*
 * Like aj_message_send(), but succeeds if the helper has ended. The next read returns the reason
 * that the helper gave, if any, and then the end.
 */
gboolean aj_helper_send(int socket, const void *message, gsize size, int fd);

/* Waits for a message without a descriptor. A `timeout_ms` of -1 means no limit. */
gboolean aj_helper_await(int socket, void *message, gsize size, int timeout_ms);

/* Reads the message in which a helper reports whether it could start, and then kills the helper. */
gboolean aj_helper_await_and_kill(const char *program, int socket, GPid *pid, void *message,
                                  gsize size, GError **error);

/* Kills and reaps the process, and sets *pid to 0. Does nothing if *pid is 0. */
void aj_helper_kill(GPid *pid);

/* In a helper. All but aj_helper_confine() exit on failure. */

/* The first call in main(). Exchanges greetings, and closes every other inherited descriptor. */
void aj_helper_start(void);

/*
 * Makes the process non-dumpable, ties its life to agentjail's, and applies Landlock and `filter`.
 * It can then open only what lies beneath the `readable` descriptors, of which any may be -1.
 * Call it before any thread starts, and before reading anything that a jail wrote.
 */
gboolean aj_helper_confine(const struct sock_fprog *filter, const int *readable, gsize count,
                           GError **error);

/* Waits for agentjail's next message. Returns the descriptor that came with it, or -1. */
int aj_helper_receive(void *message, gsize size);

void aj_helper_reply(const void *message, gsize size);

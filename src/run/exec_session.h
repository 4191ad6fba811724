/* How `agentjail exec` gets a session in a running jail, and what it learns of that jail. */
#pragma once

#include "store/store.h"

typedef struct {
    int leader; /* a socket that takes the orders of init_protocol.h */
    int master; /* of a new terminal, or -1 */
    GPid supervisor;

    /* As in AJ_EXEC_SETTINGS_TYPE. */
    GStrv environment;
    GStrv terminal_variables;
    GStrv secrets;
    char *directory;
    char *prompt_directory;
    char *prompt_mark;
    gboolean has_command_rules;
} AjExecSession;

/* `program` is for the audit log. Clear the session even after a failure. */
gboolean aj_exec_session_open(AjExecSession *session, const AjStore *store, const char *run,
                              const char *program, const char *directory, gboolean wants_terminal,
                              GError **error);
void aj_exec_session_clear(AjExecSession *session);

/* Returns the jail's environment with the caller's terminal, and with the --env among `options`. */
GStrv aj_exec_session_environment(const AjExecSession *session, const GPtrArray *options);

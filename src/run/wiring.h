/*
 * Creates, connects and frees the modules that serve a jail: the network, services, guard, limits
 * and control socket. The functions are listed in the order in which a run calls them.
 */
#pragma once

#include "run/control.h"
#include "run/run.h"

typedef struct AjWiring AjWiring;

/* Before the jail starts: binds the published ports. */
AjWiring *aj_wiring_new(AjRun *run, GError **error);

/* Tries the eBPF gate on the network namespace of `socket`, and updates run->launch.gate. */
gboolean aj_wiring_attach_gate(AjWiring *wiring, int socket, GError **error);

/* Once the gate is chosen: opens the log and the control socket, and creates the guard. */
gboolean aj_wiring_connect(AjWiring *wiring, GError **error);
AjControl *aj_wiring_control(const AjWiring *wiring);

/* Takes a descriptor that the jail has sent, and gives it to the module that serves it. */
gboolean aj_wiring_take(AjWiring *wiring, const AjFrame *frame, int fd, GError **error);

/* Once the walls stand: applies the limits, awaits the first checkpoint, and starts the guard. */
gboolean aj_wiring_start(AjWiring *wiring, GError **error);

/* Once init is ready, and so has sent the seccomp listener: starts the network. */
void aj_wiring_open_network(AjWiring *wiring);

/* Looks at the files and the control socket when a jail is suspended, and before it continues. */
void aj_wiring_catch_up(gpointer wiring);

/* A run that was suspended now would keep a login's locks, and not store its new tokens. */
gboolean aj_wiring_is_refreshing(gpointer wiring);

/* Once the jail has ended: the guard's last check and its question, and the last checkpoint. */
gboolean aj_wiring_check_files(AjWiring *wiring, gboolean may_ask, GError **error);

/* Logs the last events of the limits and the network. `interrupted`: by a signal or `timed_out`. */
void aj_wiring_finish(AjWiring *wiring, gboolean interrupted, gboolean timed_out);

/* Frees the modules that serve the jail, which must have ended. */
void aj_wiring_disconnect(AjWiring *wiring);

/* Closes the control socket. Call last, since whoever waits for the run watches that socket. */
void aj_wiring_free(AjWiring *wiring);

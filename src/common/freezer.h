/*
 * Stops and continues every process of a jail, by way of its /proc. agentjail-init links this, so
 * it calls nothing of GLib.
 */
#pragma once

#include <glib.h>

/* The processes that were running. A job that was already stopped must stay stopped. */
typedef struct {
    pid_t *pids;
    gsize count;
} AjFrozen;

void aj_frozen_clear(AjFrozen *frozen);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjFrozen, aj_frozen_clear)

/* Sends SIGSTOP to every process but `spared`, and adds those that it stops to `frozen`. */
void aj_freezer_stop_all(int proc, pid_t spared, AjFrozen *frozen);

/* Like aj_freezer_stop_all(), for the other processes of a session. */
void aj_freezer_stop_session(int proc, pid_t leader, AjFrozen *frozen);

/* Sends a signal to the other processes of a session. Returns whether there were any. */
gboolean aj_freezer_signal_session(int proc, pid_t leader, int signal);

/* Like aj_freezer_stop_all(), but gives up after about 2 ms of waiting for parents to halt. */
void aj_freezer_stop_promptly(int proc, AjFrozen *frozen);

/* Waits, for about a second at most, until they have really stopped. */
void aj_freezer_await(int proc, const AjFrozen *frozen);

/* Continues them, and clears `frozen`. */
void aj_freezer_continue(int proc, AjFrozen *frozen);

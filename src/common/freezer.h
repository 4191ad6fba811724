/* Suspending the whole jail, by way of its /proc. */
#pragma once

#include <glib.h>

/*
 * Stops each process that it can, but `spared`. Adds to `frozen` (pid_t) those that were running: a
 * job that was stopped before must stay so.
 */
void aj_freezer_stop_all(int proc, pid_t spared, GArray *frozen);

/* Gives them a moment to come to a halt. */
void aj_freezer_await(int proc, const GArray *frozen);

/* Continues them, and empties the array. */
void aj_freezer_continue(int proc, GArray *frozen);

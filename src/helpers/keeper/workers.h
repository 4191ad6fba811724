/*
 * The keeper's threads. They are reused and never end, since GnuTLS makes a random generator for
 * each thread and frees it only when the process exits.
 */
#pragma once

#include <glib.h>

/* Calls `function` at once on an idle thread or a new one. FALSE if there is neither. */
gboolean aj_workers_run(void (*function)(gpointer), gpointer data);

/* The keeper's threads. */
#pragma once

#include <glib.h>

/* Calls `function` on an idle thread or a new one. If none can be made, the call waits for one. */
void aj_workers_run(void (*function)(gpointer), gpointer data);

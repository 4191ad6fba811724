/* Tries each wall in a throw-away process, with the code that a run uses. */
#pragma once

#include <glib.h>

typedef struct {
    const char *name;
    /* What is enforced, or NULL with an error that has the cure. */
    char *(*try)(GError **error);
} AjProbe;

/* It ends with a NULL name. */
extern const AjProbe aj_probes[];

/* Lines on what this machine lacks, short of a wall. */
GStrv aj_probe_notes(void);

/* Whether a filter around agentjail holds the one seccomp listener. It then says so in `cause`. */
gboolean aj_probe_listener_is_taken(GError **cause);

/* Whether a jail could make its namespaces, and mount its root. */
gboolean aj_probe_has_namespaces(void);

/* The checks of `doctor`. Each tries one wall in a child process, with the code that a run uses. */
#pragma once

#include "jail/probe.h"

typedef struct {
    const char *name;
    /* Describes what is enforced. Returns NULL with an error that names the cure. */
    char *(*try)(GError **error);
} AjProbe;

/* The last row has a NULL name. */
extern const AjProbe aj_probes[];

/* One line for each thing that this machine lacks, but that does not stop a jail from running. */
GStrv aj_probe_notes(void);

/* The mounts of a running jail, among which are its masks. */
#pragma once

#include "store/store.h"

/* Adds path → "ro" or "rw" to `mounts`, which owns its keys. */
gboolean aj_jail_read_mounts(const AjStore *store, const char *run, GHashTable *mounts,
                             GError **error);

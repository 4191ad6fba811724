/* The kernel's mount calls, on descriptors. Failure is reported through errno. */
#pragma once

#include <glib.h>
#include <sys/mount.h>

#define AJ_MOUNT_INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

/* A new, detached file system. `options` is pairs of key and value (NULL for a flag), and NULL. */
int aj_mount_new(const char *type, guint attributes, const char *const *options);

/* A detached copy of the tree at `source`, with `attributes` (MOUNT_ATTR_*) added all through. */
int aj_mount_clone(int source, guint attributes);

gboolean aj_mount_restrict(int tree, guint attributes);

/* Afterwards `tree` refers to the attached mount. */
gboolean aj_mount_attach(int tree, int target);

/* A new file system, attached at `target`. That may be -1, from a call that failed. */
int aj_mount_new_at(int target, const char *type, guint attributes, const char *const *options);

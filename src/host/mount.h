/* The kernel's mount calls, on descriptors. Failure is reported through errno. */
#pragma once

#include <glib.h>
#include <sys/mount.h>

#define AJ_MOUNT_INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

/* Makes a detached mount. `options` holds pairs of key and value (NULL for a flag), then NULL. */
int aj_mount_new(const char *type, guint attributes, const char *const *options);

/* A detached copy of the tree at `source`, with `attributes` (MOUNT_ATTR_*) set on every mount. */
int aj_mount_clone(int source, guint attributes);

gboolean aj_mount_restrict(int tree, guint attributes);

/* Afterwards `tree` refers to the attached mount. */
gboolean aj_mount_attach(int tree, int target);

/* Makes a mount and attaches it. If `target` is -1, fails and leaves errno as it is. */
int aj_mount_new_at(int target, const char *type, guint attributes, const char *const *options);

/* Whether `fd` is the top of a mount. */
gboolean aj_mount_is_root(int fd);

/* Makes a directory or a file, whichever `tree` can be attached to, with its parents. */
int aj_mount_make_point(int directory, const char *path, int tree);

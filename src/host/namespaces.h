#pragma once

#include <glib.h>
#include <sched.h>

#define AJ_NAMESPACES                                                                              \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |     \
     CLONE_NEWCGROUP)

/* Whether AppArmor keeps them from programs that have no profile for it. */
gboolean aj_namespaces_are_restricted(void);

/* fork(2) into new namespaces. The caller must have a single thread. */
pid_t aj_namespaces_fork(int flags, GError **error);

/* In the child: gives it the ids that its parent has outside. */
gboolean aj_namespaces_map_ids(uid_t uid, gid_t gid, GError **error);

/*
 * For settling a review: lets this process past the modes of its user's own files, which a jail may
 * have set to anything. Where it can have no user namespace, it goes on as it is.
 */
gboolean aj_namespaces_take_owners_powers(GError **error);

/* These two need the jail's own /proc. */
gboolean aj_namespaces_forbid_nesting(GError **error);
gboolean aj_namespaces_seal_proc(GError **error);

/* All of them, for good, also for uid 0. */
gboolean aj_capabilities_drop(GError **error);

/* Only those that it holds, which takes none. */
gboolean aj_capabilities_clear(GError **error);

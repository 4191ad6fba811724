/* Making namespaces, and dropping the capabilities that come with them. */
#pragma once

#include <glib.h>
#include <sched.h>

#define AJ_NAMESPACES                                                                              \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |     \
     CLONE_NEWCGROUP)

/* Whether AppArmor denies user namespaces to programs that have no profile which allows them. */
gboolean aj_namespaces_are_restricted(void);

/* fork(2) into new namespaces. The caller must have a single thread. */
pid_t aj_namespaces_fork(int flags, GError **error);

/* In a new user namespace: maps the user's own ids to themselves. */
gboolean aj_namespaces_map_ids(uid_t uid, gid_t gid, GError **error);

/*
 * For diff, apply and discard. Enters a user namespace, so that this process can open the user's
 * files whatever modes a jail gave them. Succeeds without effect if it cannot make one.
 */
gboolean aj_namespaces_override_file_modes(GError **error);

/* These two need the jail's own /proc. */
gboolean aj_namespaces_forbid_nesting(GError **error);
gboolean aj_namespaces_seal_proc(GError **error);

/* Drops all capabilities permanently, so that not even an exec as uid 0 regains any. */
gboolean aj_capabilities_drop(GError **error);

/* Clears only the current capability sets, which needs no privilege. */
gboolean aj_capabilities_clear(GError **error);

/*
 * Landlock's rules cannot grow once a jail runs, but a mount inherits the rights of the directories
 * above it. So a start gives rights to two empty directories out of the jail's reach, and a live
 * grant that needs them is mounted beneath one.
 */
#pragma once

#include "common/landlock.h"
#include "plan/plan.h"

/* In AJ_HANDLE_STAGING: the directory with the rights to use sockets and devices. */
#define AJ_SPECIAL_FILES "special"

gboolean aj_inherited_rights_prepare(AjLandlock *landlock, int staging, GError **error);

/* Whether a socket or a device that is granted now works only from AJ_SPECIAL_FILES. */
gboolean aj_inherited_rights_need_link(const AjPlan *plan, const AjMount *mount);

/* Whether a later plan has a writable mount with no rule for writing at or above it. */
gboolean aj_inherited_rights_need_root(const AjPlan *plan);

/* Fails if the second root would let the jail use something that it may only read. */
gboolean aj_inherited_rights_check_root(const AjPlan *plan, GError **error);

/*
 * The following run in the jail's mount namespace, and take its descriptors by AjHandle.
 *
 * Mounts the socket or device `tree` as `name` in AJ_SPECIAL_FILES, and returns a detached link
 * to it. Removing `name` there takes both away. Reports failure through errno.
 */
int aj_inherited_rights_link_special(const int *handles, int tree, const char *name);

/*
 * Gives the jail a new root with the right to write, and replaces the root's two handles. From then
 * on, only their read-only mounts protect the jail's `read` paths. The mounts at the paths in
 * `moved` stay the same mounts. Stop the jail first, and end it after a failure.
 */
gboolean aj_inherited_rights_replace_root(const int *handles, GHashTable *moved, GError **error);

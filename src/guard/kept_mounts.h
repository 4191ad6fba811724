/*
 * Jails share a kept home, and the kernel lets one remove or rename what is a mount point only in
 * another. The mount then goes too. This notices that, and puts it back.
 */
#pragma once

#include "guard/directory_watch.h"
#include "guard/inspector.h"
#include "jail/live_mounts.h"

/* Whether a change to `name` can have taken a mount away. */
gboolean aj_kept_mounts_have_name(const AjPlan *plan, const char *name);

/*
 * Watches the directories above those mounts, and puts back the lost ones. `root` is the jail's,
 * and `added` has the guard's masks. A mount that cannot be put back is told to `report`.
 */
void aj_kept_mounts_check(AjLiveMounts *live, const AjPlan *plan, const GPtrArray *added, int root,
                          AjDirectoryWatch *watch, AjReportFunc report);

/* The kernel drops a mask when a program outside replaces the masked file. This puts masks back. */
#pragma once

#include "common/freezer.h"
#include "guard/directory_watch.h"
#include "guard/inspector.h"
#include "plan/run_context.h"

typedef struct AjMasks AjMasks;

/* `handles` are the jail's descriptors, indexed by AjHandle. Only `report.fail` is used. */
AjMasks *aj_masks_new(const AjRunContext *run, const int *handles, AjReportFunc report);
void aj_masks_free(AjMasks *masks);

/* Call this once the walls are built, before the command starts. */
void aj_masks_begin(AjMasks *masks);

/* The masks of aj_masks_add(). */
const GPtrArray *aj_masks_list_added(const AjMasks *masks);

/* Once the mounts are a later plan's. `added` are those of aj_masks_add() that are still wanted. */
void aj_masks_follow(AjMasks *masks, GPtrArray *added);

/* Watches the directories above each mask and each of `others`. Call it again for new ones. */
void aj_masks_watch(AjMasks *masks, AjDirectoryWatch *watch, const GPtrArray *others);

/* Whether `name` is a component of a path that aj_masks_watch() has covered. */
gboolean aj_masks_watch_name(const AjMasks *masks, const char *name);

/* Whether any mask has been dropped. */
gboolean aj_masks_need_renewal(const AjMasks *masks);

/*
 * Puts dropped masks back, and adds their paths to `renewed`. It may stop the jail for that: then
 * continue `frozen`, which is NULL if the jail is stopped already. After a failure, end the jail.
 */
gboolean aj_masks_renew(AjMasks *masks, GPtrArray *renewed, AjFrozen *frozen, GError **error);

/*
 * Puts up a mask that the plan lacks, and keeps it up. It borrows `mount`, whose source must be in
 * AJ_MASKS_IN_MEMORY if it is redacted. After a failure, end the jail.
 */
gboolean aj_masks_add(AjMasks *masks, const AjMount *mount, GError **error);

/* The kernel drops a mask when a program outside replaces the masked file. This puts masks back. */
#pragma once

#include "guard/directory_watch.h"
#include "guard/inspector.h"
#include "plan/run_context.h"

typedef struct AjMasks AjMasks;

/* `handles` are the jail's descriptors, indexed by AjHandle. Only `report.fail` is used. */
AjMasks *aj_masks_new(const AjRunContext *run, const int *handles, AjReportFunc report);
void aj_masks_free(AjMasks *masks);

/* Call this once the walls are built, before the command starts. */
void aj_masks_begin(AjMasks *masks);

/* Watches the directories above each mask and each of `others`. Call it again for new ones. */
void aj_masks_watch(AjMasks *masks, AjDirectoryWatch *watch, const GPtrArray *others);

/* Whether `name` is a component of a path that aj_masks_watch() has covered. */
gboolean aj_masks_watch_name(const AjMasks *masks, const char *name);

/* Puts dropped masks back, and adds their paths to `renewed`. After a failure, end the jail. */
gboolean aj_masks_renew(AjMasks *masks, GPtrArray *renewed, GError **error);

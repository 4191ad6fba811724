/* Decides whether a run can go on after a file was without its mask for a moment. */
#pragma once

#include "common/freezer.h"
#include "guard/inspector.h"
#include "plan/run_context.h"

/* A file that has lost its mask. */
typedef struct {
    const AjMount *mount;
    struct statx status;
    gboolean is_unchecked; /* the path could not be checked, so `status` is empty */
} AjBreach;

typedef struct {
    const AjRunContext *run;
    const int *handles;
    AjReportFunc report; /* only `fail` is used, for what is found later */
    GList *readers;
} AjBreachCheck;

void aj_breach_check_clear(AjBreachCheck *check);

/* Whether the jail must not even read one of these AjBreach. */
gboolean aj_breaches_need_stop(const GArray *breaches);

/*
 * Once the mask is back: fails if the jail still has a way around it. It may stop the jail, unless
 * `frozen` is NULL because the jail is stopped already.
 */
gboolean aj_breach_check(AjBreachCheck *check, const AjBreach *breach, AjFrozen *frozen,
                         GError **error);

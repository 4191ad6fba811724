/* Remembered answers and kept grants: answers/NAME.ini and grants/NAME.ini in the data directory.
 */
#pragma once

#include "policy/context.h"
#include "policy/rule.h"
#include "store/store.h"

/*
 * In each of these, `layer` is AJ_LAYER_ANSWERS or AJ_LAYER_GRANTS. A repository of NULL stands for
 * all of the user's projects.
 */
char *aj_kept_path(const AjStore *store, const char *repository, AjLayer layer);

/* The rules that are stored under the name of `repository`. With no file there are none. */
GPtrArray *aj_kept_read(const AjStore *store, const AjContext *context, const char *repository,
                        AjLayer layer, GError **error);

/* Several processes may call these at once. A damaged file is left unchanged. */
gboolean aj_kept_remember(const AjStore *store, const AjContext *context, AjLayer layer,
                          const AjRule *rule, GError **error);
/* Sets *found if the file had a line that a revoke of `rule` takes back, or that of all projects.
 */
gboolean aj_kept_forget(const AjStore *store, const AjContext *context, AjLayer layer,
                        const AjRule *rule, gboolean *found, GError **error);

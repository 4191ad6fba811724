/* Takes out of a project what a jail has left there for git to run, or in a protected place. */
#pragma once

#include <sys/stat.h>

#include "store/inventory.h"

typedef struct {
    /* `what` is the rest of a sentence about `path`. */
    void (*tell)(const char *path, const char *what, gpointer data);
    gpointer data;
} AjReportFunc;

typedef struct AjInspector AjInspector;

/* It blames the jail for what has changed since the inventory began, or in one of `earlier`. */
AjInspector *aj_inspector_new(const AjStore *store, const AjInventory *inventory,
                              const GArray *earlier, AjReportFunc report);
void aj_inspector_free(AjInspector *inspector);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjInspector, aj_inspector_free)

gboolean aj_inspector_is_exempt(const AjInspector *inspector, const char *path);
gboolean aj_inspector_suspects(const AjInspector *inspector, const struct stat *status);

/* With `all_new`, whatever is in it counts as the jail's, however old. */
void aj_inspector_check_git_directory(AjInspector *inspector, const char *path, gboolean all_new);
void aj_inspector_check_absent(AjInspector *inspector);

/* Set once something could not be taken out. */
const GError *aj_inspector_failure(const AjInspector *inspector);

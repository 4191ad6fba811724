/* Starting the host's browser. */
#pragma once

#include "plan/file_map.h"

/* $BROWSER, else xdg-open. */
char *aj_opener_find(const AjFileMap *files, GError **error);

gboolean aj_opener_run(const AjFileMap *files, const char *program, const char *url,
                       GError **error);

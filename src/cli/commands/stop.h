/* Ending a run, for `stop` and for a `start` that cannot print its id. */
#pragma once

#include "store/store.h"

/* Returns once the run has ended. */
gboolean aj_stop_run(const AjStore *store, const char *id, GError **error);

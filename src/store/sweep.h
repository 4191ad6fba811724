/* Removing stored data that is no longer needed. */
#pragma once

#include "store/store.h"

/*
 * Removes what killed runs left, and logs older than 30 days unless their run has saved files. Logs
 * are checked only once a day, unless `thorough`. Returns the number of logs removed.
 */
guint aj_store_sweep(const AjStore *store, gboolean thorough);

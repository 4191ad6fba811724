/* Once a jail is gone, sets aside what it may have done to the watched files. */
#pragma once

#include "store/held.h"
#include "store/inventory.h"

/* Before the command starts: puts back the changes that earlier jails have left waiting. */
gboolean aj_disarm_lend(const AjStore *store, const AjInventory *inventory, GError **error);

/*
 * Holds each change that nothing explains, takes back what was lent, and closes the inventory.
 * After a failure the inventory stays, so that the next run tries again.
 */
gboolean aj_disarm(const AjStore *store, AjInventory *inventory, GError **error);

/*
 * Finds out whether a watched file's content comes from a commit that is older than the run. A jail
 * can forge a commit's date, so a commit is old only if a ref led to it at the start.
 */
#pragma once

#include "store/held.h"
#include "store/inventory.h"

/* Before the run: fills AJ_LIST_TIPS. */
void aj_old_commits_record(AjInventory *inventory);

/*
 * Removes from `changes` each AjHeldChange whose new version an old commit has at that path, and
 * returns those. The new version is still in the project. If in doubt, a change stays.
 */
GPtrArray *aj_old_commits_explain(const AjInventory *inventory, const AjHeld *held,
                                  GPtrArray *changes);

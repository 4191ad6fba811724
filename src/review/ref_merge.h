/*
 * A three-way merge of refs. Git moves refs between loose files and packed-refs at any time, on
 * either side, so comparing files tells nothing. We compare each ref's value with its base.
 */
#pragma once

#include "review/ref_ledger.h"

/*
 * Rewrites the changes to ref files so that they move just the refs that the jail moved. The jail's
 * packed-refs is replaced by an edited copy of the user's. Call it after aj_ledger_compare().
 * `ledger` comes from aj_ref_ledger_load(), and `since` is the start of the run.
 */
gboolean aj_merge_refs(AjChanges *changes, GHashTable *ledger, gint64 since, GError **error);

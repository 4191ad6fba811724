/*
 * Git moves a ref between its own file and packed-refs at will, on either side, so files tell
 * nothing. Each ref's value is compared with the one that the jail started from.
 */
#pragma once

#include "changes/changes.h"

/*
 * Leaves as changes only what moves a ref as the jail has, with the user's packed-refs, edited, in
 * place of the jail's. `ledger` is that of refs. The files must have been compared with theirs.
 */
gboolean aj_merge_refs(AjChanges *changes, GHashTable *ledger, GError **error);

/* Takes real secrets out of a kept home that got a plain copy of a file which is now redacted. */
#pragma once

#include "jail/kept_copies.h"
#include "plan/plan.h"
#include "secrets/table.h"

/* Removes the backups that an agent has made of the copy, such as NAME.backup.1 and NAME.bak. */
void aj_old_copy_remove_backups(const AjKeptHome *home, const char *stored);

/*
 * For a copy without a base, in which the host's secrets cannot be told from the jail's. `known`
 * has the host's present ones. Fails with errno.
 */
gboolean aj_old_copy_redact(const AjKeptHome *home, const AjPlan *plan, const AjGrant *grant,
                            const AjSecretTable *known, const char *stored);

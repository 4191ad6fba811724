/*
 * A git config as a jail sees it, with placeholders, and the way back. Merges work on redacted
 * texts alone, so no secret can get into the jail's version. Only their result is written back.
 */
#pragma once

#include "secrets/table.h"

/* aj_redact() for the config at `path`. `policy` and `table` may both be NULL. */
GString *aj_git_config_redact(const AjPolicy *policy, const char *path, const GString *real,
                              AjSecretTable *table, GError **error);

/*
 * Makes in `real` the changes that lead from `shown`, its redacted text, to `wanted`. A secret
 * stays in its setting, or goes with its URL to another remote of the same server. Any other change
 * with a placeholder or a credential in it is taken out of `wanted`, and its key is added to
 * `refused`.
 *
 * Returns FALSE if a text cannot be parsed; then discard `real` and `wanted`.
 */
gboolean aj_git_config_write_back(GString *real, const GString *shown, GString *wanted,
                                  GString *refused);

/*
 * For the user's yes: aj_git_apply() on the file at `path`, under git's lock. Prints what is left
 * out. `is_redacted` says whether the jail that wrote `to` had placeholders.
 */
gboolean aj_git_config_accept(const char *path, const GString *from, const GString *to,
                              gboolean is_redacted, GError **error);

/* Has agentjail-parse put placeholders for a file's secrets. docs/redaction.md has the rules. */
#pragma once

#include "secrets/table.h"

/* The format that a file's name tells, or NULL. */
const char *aj_redact_format(const char *path);

/*
 * Returns `text` with placeholders, or unchanged if it has no secret. `source` is the file's real
 * path. `format` is "dotenv", "json", "toml", "tfvars", "ini", "git" or "script"; if NULL, the name
 * decides. The secrets replace those of `source` in `table`. If `table` is NULL, `policy` may be
 * too. Fails if the text is not in its format, and then leaves the table alone.
 */
typedef GString *AjRedact(const AjPolicy *policy, const char *source, const char *format,
                          const GString *text, AjSecretTable *table, GError **error);
AjRedact aj_redact;

/* The same, but a secret that gets a host in `table` stays in the text. */
AjRedact aj_redact_unbound;

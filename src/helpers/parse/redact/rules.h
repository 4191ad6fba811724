/* Decides which parts of a field are secret. docs/redaction.md has the rules. */
#pragma once

#include "helpers/parse/redact/document.h"

/*
 * Returns a list of AjFind that point into the field's text. `previous` is the field before it, or
 * NULL. With `is_variable`, the value stays only if it is plainly harmless.
 */
GArray *aj_find_secrets(const AjField *field, const AjField *previous, gboolean is_variable);

/* Whether the members of this table are HTTP headers, or those or environment variables. */
gboolean aj_table_has_headers(const AjName *table);
gboolean aj_table_has_variables(const AjName *table);

/* Remembered answers: a profile with only allow and deny lines, in the sections that can ask. */
#pragma once

#include "policy/context.h"
#include "policy/rule.h"

GPtrArray *aj_answers_parse(const GString *text, const char *path, const AjContext *context,
                            GError **error);

/*
 * Returns `text` with `answer` added, in place of any earlier answer on that subject. Other lines
 * are unchanged. `text` is NULL for a new file. Fails if `text` is damaged.
 */
GString *aj_answers_add(const GString *text, const char *path, const AjContext *context,
                        const AjRule *answer, GError **error);

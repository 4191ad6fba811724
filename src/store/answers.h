/* Remembered answers: answers/PROJECT.ini in the data directory. */
#pragma once

#include "policy/context.h"
#include "policy/rule.h"
#include "store/store.h"

char *aj_answers_path(const AjStore *store, const char *project);

/* Several jails may call this at once. A damaged file is left unchanged. */
gboolean aj_answers_remember(const AjStore *store, const AjContext *context, const AjRule *answer,
                             GError **error);

/* The rule on pasting into the jail. */
#pragma once

#include "policy/policy.h"

#define AJ_CLIPBOARD_SERVICE "clipboard"

/* The rule, or the remembered answer to its `ask`. NULL if there is no rule, which means no. */
const AjRule *aj_clipboard_judge(const AjPolicy *policy);

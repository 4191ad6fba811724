/* [logins] rules: NAME.KEY = VALUE. The rules of one NAME describe one kind of login. */
#pragma once

#include "policy/policy.h"
#include "protocol/login.h"

gboolean aj_logins_read_rule(const char *subject, const char *value, const AjContext *context,
                             AjRule *rule, GError **error);

/* The descriptions (see protocol/login.h) whose file is `path`, a [filesystem] rule's subject. */
GPtrArray *aj_logins_describe(const AjPolicy *policy, const char *path);

const char *aj_logins_key_name(AjLoginField key);

/* [http] rules: METHOD HOST/PATH. */
#pragma once

#include "policy/policy.h"

/* Parses `text` into the rule's subject, destination and words (the method and the path). */
gboolean aj_http_read_subject(const char *text, AjRule *rule, GError **error);

/* Whether any rule is about this server. */
gboolean aj_http_concerns(const AjPolicy *policy, const char *host, guint16 port);

/* Returns the matching rule, or NULL, which means allow. `path` has no query. */
const AjRule *aj_http_judge(const AjPolicy *policy, const char *method, const char *host,
                            guint16 port, const char *path);

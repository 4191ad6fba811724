/* [http] rules: METHOD HOST/PATH, or MUTATION HOST/PATH NAME for GraphQL. */
#pragma once

#include "policy/policy.h"

/* Parses `text` into the rule's subject, destination and words (method, path and name). */
gboolean aj_http_read_subject(const char *text, AjRule *rule, GError **error);

/* Whether any rule is about this server. */
gboolean aj_http_concerns(const AjPolicy *policy, const char *host, guint16 port);

/* Returns the matching rule, or NULL, which means allow. `path` has no query. */
const AjRule *aj_http_judge(const AjPolicy *policy, const char *method, const char *host,
                            guint16 port, const char *path);

/* Whether any MUTATION rule is about this path. */
gboolean aj_http_is_graphql(const AjPolicy *policy, const char *host, guint16 port,
                            const char *path);

/* Like aj_http_judge(), for one mutation in a request to `path`. */
const AjRule *aj_http_judge_mutation(const AjPolicy *policy, const char *name, const char *host,
                                     guint16 port, const char *path);

/* The rule or remembered answer for somebody else's credential at a host. NULL means to ask. */
const AjRule *aj_http_judge_credential(const AjPolicy *policy, const char *fingerprint,
                                       const char *host, guint16 port);

/* The subject of the rule that is about just that credential, at that host and port. */
char *aj_http_credential_subject(const char *fingerprint, const char *host, guint16 port);

/* Matches byte for byte. In `pattern`, one star stays within a segment and two do not. */
gboolean aj_http_path_matches(const char *pattern, const char *path);

/* Whether a server could take `path` for `known`: in another spelling, or with an extension. */
gboolean aj_http_path_resembles(const char *known, const char *path);

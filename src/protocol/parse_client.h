/*
 * Has agentjail-parse read what a jail may have written, so that a flaw in a parser cannot reach
 * this process's secrets or rights. The helper starts at first use. A forked child must not use it.
 */
#pragma once

#include <glib.h>

#include "protocol/parse_protocol.h"

/*
 * Waits for the answer, which is untrusted. Returns NULL if the input is malformed or the helper
 * failed. `arguments` may be NULL.
 */
GStrv aj_parse(AjParseKind kind, const void *input, gsize length, const char *const *arguments);

/*
 * Like aj_parse(), but with a helper that sees nothing else. Only a failure of that helper sets
 * `error`, and aj_parse_check() does not learn of it.
 */
GStrv aj_parse_apart(AjParseKind kind, const GString *input, GStrv arguments, GError **error);

/* Ends the helper, if one runs. The next request starts a new one, which has seen nothing. */
void aj_parse_stop(void);

/* Call this if an answer is impossible. It records a failure, and stops the helper. */
void aj_parse_reject(void);

/* Like aj_parse(), for a kind whose answer is one string. */
static inline char *aj_parse_one(AjParseKind kind, const void *input, gsize length,
                                 const char *const *arguments)
{
    g_auto(GStrv) answer = aj_parse(kind, input, length, arguments);

    if (answer != NULL && g_strv_length(answer) != 1) {
        aj_parse_reject();
        return NULL;
    }
    return answer == NULL ? NULL : g_steal_pointer(&answer[0]);
}

/*
 * Fails if the helper has failed since the previous check. Call it after any work in which
 * "malformed" or "not found" is not a safe answer. With a NULL `error`, before such work, it
 * forgets earlier failures.
 */
gboolean aj_parse_check(GError **error);

/* In a fork of agentjail: forgets the parent's helper, so that the fork starts its own. */
void aj_parse_disown(void);

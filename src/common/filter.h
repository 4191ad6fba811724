/* Compiled seccomp programs. */
#pragma once

#include <glib.h>
#include <linux/filter.h>

typedef enum {
    /* These two are for a jail that can have no seccomp listener. They refuse calls themselves. */
    AJ_FILTER_SILENT_ALLOWLIST,
    AJ_FILTER_SILENT_GUARDS,
    /* Other jails get this allowlist, which goes by the call alone, and one kind of guards. */
    AJ_FILTER_ALLOWLIST,
    AJ_FILTER_GUARDS,            /* checks arguments, and sends refusals to the supervisor */
    AJ_FILTER_GATED_GUARDS,      /* also sends connect() and listen() to the supervisor */
    AJ_FILTER_EXEC_GUARDS,       /* also sends execve() and execveat() */
    AJ_FILTER_GATED_EXEC_GUARDS, /* also sends all four */
    AJ_FILTER_FIXED_AFFINITY,    /* added if the CPU limit is enforced by affinity */
    AJ_FILTER_LANDLOCK_ONLY,     /* added in a jail without namespaces */
    AJ_FILTER_NO_UNIX_SOCKETS,   /* added to that, if Landlock cannot confine Unix sockets */
    AJ_FILTER_BROKER,
    AJ_FILTER_KEEPER,
    AJ_FILTER_DIFF,
    AJ_FILTER_PARSE,
    AJ_FILTER_PREVIEW,
    /* For `learn`. These guards also send file calls, and all that a rule would refuse. */
    AJ_FILTER_LEARNING_ALLOWLIST,
    AJ_FILTER_LEARNING_GUARDS,
    AJ_FILTER_COUNT,
} AjFilterKind;

/*
 * The filters for the default rules, by kind. host/generate_filters.c compiles them at build time,
 * which saves milliseconds at every start. Those for `learn` are left empty.
 */
extern const struct sock_fprog aj_filters[AJ_FILTER_COUNT];

/* Needs no_new_privs. With `listener`, also returns the descriptor for its notifications. */
gboolean aj_filter_load(const struct sock_fprog *program, int *listener, GError **error);

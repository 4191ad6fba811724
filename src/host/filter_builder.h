/*
 * Compiles seccomp filters: at build time for the default rules, and at start-up for any others. A
 * jail gets two, an allowlist and its guards, because libseccomp cannot express "every ioctl but
 * these" within an allowlist.
 */
#pragma once

#include "policy/policy.h"
#include "policy/syscall_table.h"

typedef enum {
    AJ_FILTER_ALLOWLIST,         /* by call alone */
    AJ_FILTER_GUARDS,            /* by argument */
    AJ_FILTER_GATED_GUARDS,      /* the same, and connect() and listen() go to the supervisor */
    AJ_FILTER_EXEC_GUARDS,       /* or execve() and execveat() do */
    AJ_FILTER_GATED_EXEC_GUARDS, /* or all four */
    AJ_FILTER_FIXED_AFFINITY,    /* on top of those, where affinity is the CPU limit */
    AJ_FILTER_LANDLOCK_ONLY,     /* or where there are no namespaces */
    AJ_FILTER_NO_UNIX_SOCKETS,   /* and then, where Landlock cannot tell them apart */
    AJ_FILTER_BROKER,
    AJ_FILTER_KEEPER,
    AJ_FILTER_DIFF,
    AJ_FILTER_PARSE,
    /* For `learn`: the second sends files, connections and what the first would refuse. */
    AJ_FILTER_LEARNING_ALLOWLIST,
    AJ_FILTER_LEARNING_GUARDS,
    AJ_FILTER_COUNT,
} AjFilterKind;

/* `architecture` is a libseccomp token. With a NULL `policy`, every group has its default. */
GString *aj_filter_build(AjFilterKind kind, guint32 architecture, const AjPolicy *policy,
                         GError **error);

/* The errno with which a call of that group is refused, or 0 if it is allowed. */
int aj_filter_find_refusal(const AjPolicy *policy, const AjSyscallGroup *group, const char *call);

/* Whether the jail may make namespaces of its own. */
gboolean aj_filter_allows_namespaces(const AjPolicy *policy);

/*
 * Compiles seccomp filters: at build time for the default rules, and at start-up for any others. A
 * jail gets two, an allowlist and its guards, because libseccomp cannot express "every ioctl but
 * these" within an allowlist.
 *
 * Both send a refusal that the user should hear of to the supervisor. The kernel takes the listener
 * of the guards, which are loaded last. Without a listener such a call fails with ENOSYS.
 */
#pragma once

#include "common/filter.h"
#include "policy/policy.h"
#include "policy/syscall_table.h"

/* `architecture` is a libseccomp token. With a NULL `policy`, every group has its default. */
GString *aj_filter_build(AjFilterKind kind, guint32 architecture, const AjPolicy *policy,
                         GError **error);

/* The errno with which a call of that group is refused, or 0 if it is allowed. */
int aj_filter_find_refusal(const AjPolicy *policy, const AjSyscallGroup *group, const char *call);

gboolean aj_filter_allows(const AjPolicy *policy, const char *call);

/* Whether the call is refused, and the summary names it. One that only seems missing is not. */
gboolean aj_filter_reports(const AjPolicy *policy, const AjSyscallGroup *group, const char *call);

/* Whether the jail may make namespaces of its own. */
gboolean aj_filter_allows_namespaces(const AjPolicy *policy);

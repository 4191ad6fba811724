/* Every system call that agentjail knows, by group. Any other call fails with ENOSYS. */
#pragma once

#include <glib.h>

typedef struct {
    const char *name;
    int refusal;    /* the errno that its calls get by default; 0 where they are allowed */
    gboolean fixed; /* no rule can change it */
    const char *reason;
    const char *calls; /* separated by single spaces; some exist on one architecture only */
} AjSyscallGroup;

/* The array ends with a NULL name. */
extern const AjSyscallGroup aj_syscall_groups[];

/* The group of that name ("@debug"), or the one that holds that call. */
const AjSyscallGroup *aj_syscall_group_find(const char *subject);

/* Whether a refusal of this call is too common and harmless to tell the user about. */
gboolean aj_syscall_is_probed(const char *call);

/* The names of all groups and calls. */
GStrv aj_syscall_subjects(void);

#include "common/filter.h"

#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/error.h"

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif
#ifndef SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV
#define SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV (1UL << 6)
#endif

static int install(const struct sock_fprog *program, gulong flags)
{
    /* Before Linux 5.16 a filter without SPEC_ALLOW turns on slow speculation mitigations. */
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                   program);
}

gboolean aj_filter_load(const struct sock_fprog *program, int *listener, GError **error)
{
    if (listener == NULL)
        return install(program, 0) == 0 || aj_fail_errno(error, "cannot load a seccomp filter");

    /*
     * A signal must not make a waiting call fail with EINTR. The first flag (Linux 5.19) covers
     * the time after the supervisor has received the call, and the second (7.4) the time before.
     */
    static const gulong choices[] = {
        SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV | SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV,
        SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
        0,
    };
    for (gsize i = 0; i < G_N_ELEMENTS(choices); i++)
        if ((*listener = install(program, SECCOMP_FILTER_FLAG_NEW_LISTENER | choices[i])) >= 0 ||
            errno != EINVAL)
            break;
    if (*listener >= 0)
        return TRUE;

    gboolean taken = errno == EBUSY;
    aj_fail_errno(error,
                  "cannot load the seccomp filter that the allowlist and command rules need");
    if (taken)
        aj_error_add_cure(error, "something else holds the one seccomp listener (WSL2's mirrored "
                                 "networking does): turn that off");
    return FALSE;
}

#include "helpers/broker/confine.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/filter.h"
#include "common/landlock.h"
#include "common/process.h"

/* What getaddrinfo() reads and loads. */
static const char *const readable[] = {
    "/etc", "/usr", "/lib", "/lib64", "/nix/store", "/etc/hosts", "/etc/resolv.conf",
};

static gboolean allow_reading(AjLandlock *landlock, const char *path, GError **error)
{
    aj_autofd int fd = open(path, O_PATH | O_CLOEXEC);

    return fd < 0 || aj_landlock_allow(landlock, fd, AJ_ACCESS_READ, path, error);
}

/* Network managers replace the file behind the link whenever the network changes. */
static gboolean allow_future_resolver_files(AjLandlock *landlock, GError **error)
{
    g_autofree char *real = realpath("/etc/resolv.conf", NULL);
    g_autofree char *directory = real == NULL ? NULL : g_path_get_dirname(real);

    return directory == NULL || strcmp(directory, "/") == 0 ||
           allow_reading(landlock, directory, error);
}

gboolean aj_broker_confine(GError **error)
{
    static const int channel = AJ_HELPER_CHANNEL_FD;
    int abi = aj_landlock_abi(error);
    AjLandlock landlock;

    if (abi == 0)
        return FALSE;
    /* Had the supervisor died before this, the channel would be found closed. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || !aj_fd_close_others(&channel, 1) || chdir("/") < 0)
        return aj_fail_errno(error, "the broker cannot part from the supervisor");

    if (!aj_landlock_begin(&landlock, abi, error) || !allow_future_resolver_files(&landlock, error))
        return FALSE;
    for (gsize i = 0; i < G_N_ELEMENTS(readable); i++)
        if (!allow_reading(&landlock, readable[i], error))
            return FALSE;
    return aj_landlock_enforce(&landlock, error) && aj_filter_load(&aj_filter_broker, NULL, error);
}

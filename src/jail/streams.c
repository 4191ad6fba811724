#include "jail/streams.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"

static const char *const stream_names[] = { "standard input", "standard output", "standard error" };

/* The jail could connect any other socket to a new peer, in the host's network namespace. */
static gboolean is_connected_for_good(int fd)
{
    struct sockaddr_storage peer = { 0 };
    socklen_t peer_length = sizeof peer;
    int type;
    socklen_t type_length = sizeof type;

    return getpeername(fd, (struct sockaddr *)&peer, &peer_length) == 0 &&
           peer.ss_family == AF_UNIX &&
           getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &type_length) == 0 && type != SOCK_DGRAM;
}

gboolean aj_streams_check(GError **error)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        struct stat status;

        if (fstat(fd, &status) < 0)
            return aj_fail_errno(error, "cannot examine %s", stream_names[fd]);
        if (S_ISDIR(status.st_mode) || (fcntl(fd, F_GETFL) & O_PATH))
            return aj_fail(error,
                           "%s is a directory or a bare path, which would lead out of the "
                           "jail; redirect it to a file or a pipe",
                           stream_names[fd]);
        if (S_ISSOCK(status.st_mode) && !is_connected_for_good(fd))
            return aj_fail(error,
                           "%s is a socket that the jail could point elsewhere; pipe it "
                           "through cat",
                           stream_names[fd]);
    }
    return TRUE;
}

gboolean aj_streams_allow_reopening(AjLandlock *landlock, const gboolean is_terminal[3],
                                    GError **error)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        int flags = fcntl(fd, F_GETFL);
        int mode = flags & O_ACCMODE;
        AjAccess access =
            (mode != O_WRONLY ? AJ_ACCESS_READ : 0) | (mode != O_RDONLY ? AJ_ACCESS_OVERWRITE : 0);
        g_autoptr(GError) failure = NULL;

        if (flags < 0)
            return aj_fail_errno(error, "cannot examine %s", stream_names[fd]);
        /* EBADFD means a pipe or a socket, which Landlock does not govern. */
        if (!is_terminal[fd] &&
            !aj_landlock_allow(landlock, fd, access, stream_names[fd], &failure) &&
            failure->code != EBADFD) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return FALSE;
        }
    }
    return TRUE;
}

#include "jail/walls.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "host/loopback.h"

gboolean aj_walls_require(gboolean done, const char *step, GError **error)
{
    return done || aj_fail_errno(error, "cannot %s", step);
}

gboolean aj_walls_begin(AjWalls *walls, GError **error)
{
    return
        /* This leaves the user's process group and controlling terminal. */
        aj_walls_require(setsid() >= 0, "give the jail its own session", error) &&
        /* Inherited descriptors would keep their old rights. */
        aj_walls_require(aj_fd_close_others(&walls->control, 1), "close inherited descriptors",
                         error) &&
        ((walls->init = open(walls->init_path, O_PATH | O_CLOEXEC)) >= 0 ||
         aj_fail_errno(error, "cannot open %s", walls->init_path));
}

gboolean aj_walls_send(const AjWalls *walls, AjInitKind kind, guint32 id, int fd, GError **error)
{
    aj_autofd int owned = fd;

    return owned >= 0 &&
           aj_walls_require(
               aj_frame_send(walls->control, &(AjFrame){ .kind = kind, .id = id }, owned, 0),
               "pass a descriptor to the supervisor", error);
}

gboolean aj_walls_send_handle(const AjWalls *walls, AjHandle handle, const char *path, int flags,
                              GError **error)
{
    int fd = open(path, flags | O_CLOEXEC);

    return aj_walls_require(fd >= 0, "give the supervisor its hold on the jail", error) &&
           aj_walls_send(walls, AJ_INIT_HANDLE, handle, fd, error);
}

int aj_walls_listen(AjWalls *walls, int root, const char *path, int type, GError **error)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    g_autofree char *parent = g_path_get_dirname(path);
    aj_autofd int directory = aj_tree_open(root, aj_path_beneath(parent, "/"), O_PATH);
    aj_autofd int listener = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    /* An address is too short for some paths. */
    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d%s", directory,
               strrchr(path, '/'));

    aj_autofd int bound = listener < 0 ||
                                  bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
                                  listen(listener, SOMAXCONN) < 0
                              ? -1
                              : open(address.sun_path, O_PATH | O_CLOEXEC);
    if (bound < 0) {
        aj_fail_errno(error, "cannot give the jail its %s", path);
        return -1;
    }
    return aj_landlock_allow(&walls->landlock, bound, AJ_ACCESS_CONNECT, path, error)
               ? aj_fd_steal(&listener)
               : -1;
}

gboolean aj_walls_send_relay(const AjWalls *walls, const AjAddress *v4, guint16 port,
                             GError **error)
{
    g_autoptr(GError) failure = NULL;

    if (!aj_walls_send(walls, AJ_INIT_RELAY_LISTENER, 0,
                       aj_loopback_bind(SOCK_STREAM, &(AjEndpoint){ *v4, port }, error), error))
        return FALSE;

    int v6 = aj_loopback_bind(SOCK_STREAM, &(AjEndpoint){ aj_loopback_v6, port }, &failure);
    if (v6 >= 0)
        return aj_walls_send(walls, AJ_INIT_RELAY_LISTENER, 0, v6, error);
    if (aj_loopback_lacks_ipv6(failure))
        return TRUE;
    g_propagate_error(error, g_steal_pointer(&failure));
    return FALSE;
}

gboolean aj_walls_make_terminal(AjWalls *walls, GError **error)
{
    const gboolean *is_terminal = walls->launch->is_terminal;

    if (!is_terminal[0] && !is_terminal[1] && !is_terminal[2])
        return TRUE;

    aj_autofd int master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    aj_autofd int slave = master < 0 || unlockpt(master) < 0
                              ? -1
                              : ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (slave < 0 || ioctl(slave, TIOCSCTTY, 0) < 0)
        return aj_fail_errno(error, "cannot make the jail's terminal");

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (is_terminal[fd] && dup2(slave, fd) < 0)
            return aj_fail_errno(error, "cannot give the jail its terminal");
    return aj_landlock_allow(&walls->landlock, slave,
                             AJ_ACCESS_READ | AJ_ACCESS_OVERWRITE | AJ_ACCESS_DEVICE,
                             "the terminal", error) &&
           aj_walls_send(walls, AJ_INIT_TERMINAL, 0, aj_fd_steal(&master), error);
}

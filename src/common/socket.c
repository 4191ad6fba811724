#include "common/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "common/fd.h"

void aj_socket_set_abortive(int fd, gboolean abortive)
{
    struct linger linger = { .l_onoff = abortive };

    if (fd >= 0)
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
}

void aj_socket_reset(int *fd)
{
    aj_socket_set_abortive(*fd, TRUE);
    aj_fd_clear(fd);
}

int aj_socket_accept(int listener, AjEndpoint *source)
{
    static int spare = -1;
    AjSockaddr address = { 0 };
    socklen_t length = sizeof address;

    if (spare < 0)
        spare = open("/dev/null", O_PATH | O_CLOEXEC);

    int client = accept4(listener, &address.any, &length, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (client >= 0 && source != NULL)
        aj_endpoint_from_sockaddr(&address.any, length, source);
    if (client >= 0 || (errno != EMFILE && errno != ENFILE))
        return client;

    aj_fd_clear(&spare);
    client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    aj_socket_reset(&client);
    spare = open("/dev/null", O_PATH | O_CLOEXEC);
    return -1;
}

#include "protocol/message.h"

#include <sys/socket.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"

typedef union {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
} Attachment;

gboolean aj_message_pair(int ends[2], GError **error)
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return aj_fail_errno(error, "cannot make a socket pair");
    return TRUE;
}

gssize aj_message_send_some(int socket, const void *message, gsize size, int fd, int flags)
{
    struct iovec body = { (void *)message, size };
    struct msghdr header = { .msg_iov = &body, .msg_iovlen = 1 };
    Attachment attachment = { .space = { 0 } };

    if (fd >= 0) {
        header.msg_control = &attachment;
        header.msg_controllen = sizeof attachment.space;
        attachment.header.cmsg_level = SOL_SOCKET;
        attachment.header.cmsg_type = SCM_RIGHTS;
        attachment.header.cmsg_len = CMSG_LEN(sizeof fd);
        memcpy(CMSG_DATA(&attachment.header), &fd, sizeof fd);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &header, flags | MSG_NOSIGNAL));
}

gboolean aj_message_send(int socket, const void *message, gsize size, int fd, int flags)
{
    return aj_message_send_some(socket, message, size, fd, flags) >= 0;
}

gssize aj_message_receive_some(int socket, void *message, gsize size, int *fd, int flags)
{
    struct iovec body = { message, size };
    Attachment attachment = { .space = { 0 } };
    struct msghdr header = {
        .msg_iov = &body,
        .msg_iovlen = 1,
        .msg_control = &attachment,
        .msg_controllen = CMSG_LEN(sizeof *fd), /* CMSG_SPACE would have room for a second. */
    };
    gssize length;

    *fd = -1;
    /* A peer that closed with our messages unread shows as ECONNRESET, before its own last ones. */
    do
        length = recvmsg(socket, &header, flags | MSG_CMSG_CLOEXEC);
    while (length < 0 && (errno == EINTR || errno == ECONNRESET));
    if (length < 0)
        return -1;

    if (attachment.header.cmsg_type == SCM_RIGHTS &&
        attachment.header.cmsg_len == CMSG_LEN(sizeof *fd))
        memcpy(fd, CMSG_DATA(&attachment.header), sizeof *fd);

    if (length > 0 && !(header.msg_flags & MSG_TRUNC))
        return length;
    aj_fd_clear(fd);
    errno = length == 0 ? EPIPE : EBADMSG;
    return -1;
}

gboolean aj_message_receive(int socket, void *message, gsize size, int *fd, int flags)
{
    aj_autofd int received = -1;
    gssize length = aj_message_receive_some(socket, message, size, &received, flags);
    gboolean is_whole = (gsize)length == size;

    if (length >= 0 && !is_whole)
        errno = EBADMSG;
    if (fd != NULL)
        *fd = is_whole ? aj_fd_steal(&received) : -1;
    return is_whole;
}

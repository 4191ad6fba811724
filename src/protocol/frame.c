#include "protocol/frame.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "common/fd.h"
#include "protocol/message.h"

typedef struct {
    guint16 version;
    guint16 kind;
    guint32 id;
    guint32 length;
} Header;
G_STATIC_ASSERT(sizeof(Header) == 12);

static gboolean fail_with(int failure)
{
    errno = failure;
    return FALSE;
}

void aj_frame_clear(AjFrame *frame)
{
    free(frame->body);
    *frame = (AjFrame){ 0 };
}

guint32 aj_frame_number(const AjFrame *frame, guint index)
{
    guint32 number = 0;

    if (index < frame->length / sizeof number)
        memcpy(&number, frame->body + index * sizeof number, sizeof number);
    return GUINT32_FROM_LE(number);
}

gboolean aj_frame_send(int socket, const AjFrame *frame, int fd, int flags)
{
    Header header = { GUINT16_TO_LE(AJ_FRAME_VERSION), GUINT16_TO_LE(frame->kind),
                      GUINT32_TO_LE(frame->id), GUINT32_TO_LE(frame->length) };
    gsize size = sizeof header + frame->length;
    gssize sent = 0;

    if (frame->length > AJ_FRAME_MAX_BODY)
        return fail_with(E2BIG);

    char *bytes = malloc(size);
    if (bytes == NULL)
        return FALSE;
    memcpy(bytes, &header, sizeof header);
    if (frame->length > 0)
        memcpy(bytes + sizeof header, frame->body, frame->length);

    for (gsize done = 0; done < size && sent >= 0; done += sent)
        sent = aj_message_send_some(socket, bytes + done, size - done, done == 0 ? fd : -1, flags);
    free(bytes);
    return sent >= 0;
}

/* Checks the header, and makes room in `frame` for a body of at most `limit` bytes. */
static gboolean begin_frame(AjFrame *frame, const Header *header, gsize limit)
{
    guint32 length = GUINT32_FROM_LE(header->length);

    if (GUINT16_FROM_LE(header->version) != AJ_FRAME_VERSION)
        return fail_with(EPROTO);
    if (length > limit)
        return fail_with(EBADMSG);
    *frame = (AjFrame){ GUINT16_FROM_LE(header->kind), GUINT32_FROM_LE(header->id), length,
                        calloc(length + 1, 1) };
    return frame->body != NULL;
}

/* Keeps the first descriptor that arrives in *fd, and closes any other. */
static gboolean receive_all(int socket, void *bytes, gsize size, int *fd)
{
    for (gsize done = 0; done < size;) {
        aj_autofd int given = -1;
        gssize length =
            aj_message_receive_some(socket, (char *)bytes + done, size - done, &given, 0);

        if (length < 0)
            return FALSE;
        if (*fd < 0)
            *fd = aj_fd_steal(&given);
        done += length;
    }
    return TRUE;
}

gboolean aj_frame_receive(int socket, AjFrame *frame, int *fd)
{
    aj_autofd int given = -1;
    Header header;

    aj_frame_clear(frame);
    gboolean received = receive_all(socket, &header, sizeof header, &given) &&
                        begin_frame(frame, &header, AJ_FRAME_MAX_BODY) &&
                        receive_all(socket, frame->body, frame->length, &given);
    if (fd != NULL)
        *fd = received ? aj_fd_steal(&given) : -1;
    return received;
}

gboolean aj_frame_receive_packet(int socket, AjFrame *frame)
{
    aj_autofd int unwanted = -1;
    struct {
        Header header;
        char body[AJ_FRAME_MAX_PACKET - sizeof(Header)];
    } packet = { 0 };

    aj_frame_clear(frame);
    gssize size = aj_message_receive_some(socket, &packet, sizeof packet, &unwanted, MSG_DONTWAIT);
    if (size < 0 || !begin_frame(frame, &packet.header, sizeof packet.body))
        return FALSE;
    memcpy(frame->body, packet.body, frame->length);
    return (gsize)size == sizeof(Header) + frame->length || fail_with(EBADMSG);
}

void aj_frame_refuse_unreadable(int socket)
{
    static const char reason[] = "this jail belongs to another version of agentjail";

    if (errno == EPROTO || errno == EBADMSG)
        aj_frame_send(socket, AJ_TEXT_FRAME(AJ_WRONG_VERSION, 0, reason), -1, MSG_DONTWAIT);
}

#include "protocol/init_protocol.h"

#include "protocol/message.h"

gboolean aj_init_send(int control, AjInitKind kind, int value, int fd)
{
    AjInitMessage message = { .kind = kind, .value = value };

    return aj_message_send(control, &message, sizeof message, fd, 0);
}

void aj_init_send_failure(int control, const GError *error)
{
    AjInitMessage message = { .kind = AJ_INIT_FAILED };

    g_strlcpy(message.text, error->message, sizeof message.text);
    aj_message_send(control, &message, sizeof message, -1, 0); /* Else nobody is left to tell. */
}

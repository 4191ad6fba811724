#include "cli/grant_client.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "policy/change.h"
#include "protocol/message.h"

GPtrArray *aj_grant_client_read_options(const AjArguments *arguments, const AjContext *context,
                                        const char *command, GError **error)
{
    g_autoptr(GPtrArray) rules = aj_arguments_to_rules(arguments, context, error);

    if (rules != NULL && rules->len == 0) {
        aj_fail(error,
                "there is nothing to %s; add --read PATH, --write PATH, --allow HOST, --publish "
                "PORT or --set SECTION.KEY=VALUE",
                command);
        return NULL;
    }
    for (guint i = 0; rules != NULL && i < rules->len; i++)
        if (!aj_rule_check_grantable(rules->pdata[i], error))
            return NULL;
    return g_steal_pointer(&rules);
}

gboolean aj_grant_client_await(int socket, GError **error)
{
    g_auto(AjFrame) reply = { 0 };

    while (TEMP_FAILURE_RETRY(poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, -1)) > 0 &&
           aj_frame_receive_packet(socket, &reply)) {
        if (reply.kind == AJ_CONTROL_REPLY)
            return TRUE;
        if (reply.kind == AJ_CONTROL_REFUSED) {
            g_set_error_literal(error, AJ_ERROR, (gint32)reply.id, reply.body);
            return FALSE;
        }
        if (reply.kind != AJ_CONTROL_NOTE)
            return aj_fail_not_live(error, "it is still starting, or belongs to another version");
        aj_say("%s", reply.body);
    }
    return aj_fail(
        error, "the supervisor did not reply; its jail has ended, or has too many requests open");
}

gboolean aj_grant_client_is_in_jail(void)
{
    return g_getenv("AGENTJAIL") != NULL && access(AJ_GRANT_SOCKET, F_OK) == 0;
}

int aj_grant_client_call_supervisor(const AjGrantMessage *message, GError **error)
{
    struct sockaddr_un address = { AF_UNIX, AJ_GRANT_SOCKET };
    aj_autofd int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
        aj_message_send(fd, message, sizeof *message, -1, 0))
        return aj_fd_steal(&fd);
    if (errno == EPIPE || errno == ECONNRESET)
        aj_fail(error, "too many requests are open; wait for their answers");
    else
        aj_fail_errno(error, "cannot reach this jail's supervisor");
    return -1;
}

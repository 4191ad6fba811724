/* Acts as xdg-open in a jail: asks the supervisor to open a link. */
#include <sys/socket.h>
#include <sys/un.h>

#include "cli/commands.h"
#include "common/error.h"
#include "common/fd.h"
#include "protocol/browser_protocol.h"
#include "protocol/message.h"

static gboolean ask_to_open(const char *url, GError **error)
{
    struct sockaddr_un address = { AF_UNIX, AJ_BROWSER_SOCKET };
    aj_autofd int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    AjBrowserMessage message = { "" };

    if (g_strlcpy(message.text, url, sizeof message.text) >= sizeof message.text)
        return aj_fail(error, "the link is too long to open; copy it into your browser");
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        !aj_message_send(fd, &message, sizeof message, -1, 0) ||
        !aj_message_receive(fd, &message, sizeof message, NULL, 0))
        return aj_fail_errno(error, "cannot ask for the link to be opened");
    return *message.text == '\0' || aj_fail(error, "%.*s", (int)sizeof message.text, message.text);
}

/* The statuses are those of xdg-open(1). */
int aj_cli_open(char **arguments, GError **error)
{
    if (g_strv_length(arguments) == 1)
        return ask_to_open(*arguments, error) ? 0 : 4;

    aj_fail(error, "in a jail, xdg-open takes one http or https URL");
    return 1;
}

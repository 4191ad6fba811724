#include "host/scope.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/process.h"
#include "protocol/helper.h"
#include "protocol/message.h"
#include "protocol/scope_protocol.h"

enum {
    TIMEOUT_MS = 10000,
};

static gboolean runtime_has(const char *name)
{
    const char *runtime = g_getenv("XDG_RUNTIME_DIR");
    g_autofree char *path = runtime == NULL ? NULL : g_build_filename(runtime, name, NULL);

    return path != NULL && access(path, W_OK) == 0;
}

gboolean aj_scope_is_offered(void)
{
    return runtime_has("systemd/private") && runtime_has("bus");
}

static int connect_to_bus(GError **error)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    aj_autofd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    g_snprintf(address.sun_path, sizeof address.sun_path, "%s/bus", g_getenv("XDG_RUNTIME_DIR"));
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return aj_fd_steal(&fd);

    aj_fail_errno(error, "cannot connect to %s", address.sun_path);
    return -1;
}

gboolean aj_scope_enter(const char *name, GError **error)
{
    g_autofree char *program = aj_process_find_helper(AJ_SCOPE_NAME, error);
    aj_autofd int bus = program == NULL ? -1 : connect_to_bus(error);
    GPid helper = 0;
    aj_autofd int channel = bus < 0 ? -1 : aj_helper_spawn(program, NULL, &helper, error);
    AjScopeMessage message = { "" };

    if (channel < 0)
        return FALSE;

    g_snprintf(message.text, sizeof message.text, "%s.scope", name);
    gboolean answered = aj_message_send(channel, &message, sizeof message, bus, 0) &&
                        aj_helper_await(channel, &message, sizeof message, TIMEOUT_MS);

    aj_helper_kill(&helper);
    if (!answered)
        return aj_fail(error, "systemd --user did not answer");
    return *message.text == '\0' || aj_fail(error, "systemd --user gave no scope: %.*s",
                                            (int)sizeof message.text, message.text);
}

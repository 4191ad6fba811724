/* agentjail-scope: has `systemd --user` move the supervisor into a delegated scope. */
#include <gio/gio.h>

#include "common/error.h"
#include "protocol/helper.h"
#include "protocol/scope_protocol.h"

#define SYSTEMD "org.freedesktop.systemd1"
#define MANAGER_PATH "/org/freedesktop/systemd1"
#define MANAGER SYSTEMD ".Manager"

typedef struct {
    const char *unit;
    char *result;
} Job;

static GDBusConnection *join_bus(int fd, GError **error)
{
    g_autoptr(GSocket) socket = g_socket_new_from_fd(fd, error);

    if (socket == NULL)
        return NULL;

    g_autoptr(GSocketConnection) stream = g_socket_connection_factory_create_connection(socket);
    return g_dbus_connection_new_sync(G_IO_STREAM(stream), NULL,
                                      G_DBUS_CONNECTION_FLAGS_AUTHENTICATION_CLIENT |
                                          G_DBUS_CONNECTION_FLAGS_MESSAGE_BUS_CONNECTION,
                                      NULL, NULL, error);
}

static void on_job_removed(GDBusConnection *bus, const char *sender, const char *path,
                           const char *interface, const char *signal, GVariant *parameters,
                           gpointer data)
{
    Job *job = data;
    const char *unit;
    const char *result;

    (void)bus, (void)sender, (void)path, (void)interface, (void)signal;
    if (!g_variant_is_of_type(parameters, G_VARIANT_TYPE("(uoss)")))
        return;

    g_variant_get(parameters, "(u&o&s&s)", NULL, NULL, &unit, &result);
    if (job->result == NULL && strcmp(unit, job->unit) == 0)
        job->result = g_strdup(result);
}

static gboolean start_scope(GDBusConnection *bus, const char *unit, GError **error)
{
    Job job = { unit, NULL };

    /* PID 0 means the process that connected the socket, whatever its PID namespace. */
    GVariant *request = g_variant_new_parsed(
        "(%s, 'fail', [('PIDs', <[uint32 0]>), ('Delegate', <true>), "
        "('TasksMax', <uint64 18446744073709551615>), "
        "('CollectMode', <'inactive-or-failed'>), ('Description', <'agentjail'>)], @a(sa(sv)) [])",
        unit);

    g_dbus_connection_signal_subscribe(bus, SYSTEMD, MANAGER, "JobRemoved", MANAGER_PATH, NULL,
                                       G_DBUS_SIGNAL_FLAGS_NONE, on_job_removed, &job, NULL);
    g_autoptr(GVariant) reply = g_dbus_connection_call_sync(
        bus, SYSTEMD, MANAGER_PATH, MANAGER, "StartTransientUnit", request, NULL,
        G_DBUS_CALL_FLAGS_NO_AUTO_START, -1, NULL, error);
    if (reply == NULL)
        return FALSE;

    /* systemd replies before it moves the process. The supervisor kills us after a timeout. */
    while (job.result == NULL)
        g_main_context_iteration(NULL, TRUE);

    g_autofree char *result = job.result;
    return strcmp(result, "done") == 0 || aj_fail(error, "its job ended with '%s'", result);
}

int main(void)
{
    g_autoptr(GError) error = NULL;
    AjScopeMessage message;

    aj_helper_start();

    int socket = aj_helper_receive(&message, sizeof message);
    g_autofree char *unit = g_strndup(message.text, sizeof message.text);
    g_autoptr(GDBusConnection) bus = join_bus(socket, &error);

    if (bus == NULL || !start_scope(bus, unit, &error))
        g_dbus_error_strip_remote_error(error);
    g_strlcpy(message.text, error == NULL ? "" : error->message, sizeof message.text);
    aj_helper_reply(&message, sizeof message);
    return 0;
}

#include "services/service.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include "common/fd.h"
#include "common/socket.h"
#include "jail/io_timeout.h"

/* The kernel closes any descriptors that the jail has sent along, and such a close can linger. */
static void close_with_timeout(int *socket)
{
    aj_io_timeout(TRUE);
    aj_fd_clear(socket);
    aj_io_timeout(FALSE);
}

gssize aj_service_receive(int socket, void *buffer, gsize size)
{
    gssize count = aj_io_timeout(TRUE) ? recv(socket, buffer, size, MSG_DONTWAIT) : 0;
    int errnum = errno;

    aj_io_timeout(FALSE);
    errno = errnum;
    return count;
}

static void client_free(gpointer data)
{
    AjClient *client = data;

    aj_pending_cancel(&client->pending);
    g_clear_handle_id(&client->watch, g_source_remove);
    client->service->class->stop(client);
    close_with_timeout(&client->socket);
    g_free(client);
}

void aj_client_drop(AjClient *client)
{
    g_ptr_array_remove_fast(client->service->clients, client);
}

/* The jail must not use up the descriptors that the guard needs. */
static gboolean is_full(const AjService *service)
{
    struct rlimit limit = { 0 };

    getrlimit(RLIMIT_NOFILE, &limit);
    return service->clients->len >= MIN(service->class->max_clients, limit.rlim_cur / 4);
}

static gboolean on_connection(int listener, GIOCondition condition, gpointer data)
{
    AjService *service = data;
    int socket = aj_socket_accept(listener, NULL);

    (void)condition;
    if (socket < 0 || is_full(service)) {
        close_with_timeout(&socket);
        return G_SOURCE_CONTINUE;
    }

    AjClient *client = g_malloc0(service->class->client_size);
    *client = (AjClient){ .service = service, .socket = socket };
    g_ptr_array_add(service->clients, client);
    service->class->start(client);
    return G_SOURCE_CONTINUE;
}

AjService *aj_service_new(const AjServiceClass *class, AjDecider *decider, AjPorts *ports,
                          int listener)
{
    AjService *service = g_new(AjService, 1);

    *service = (AjService){
        .class = class,
        .decider = decider,
        .ports = ports,
        .listener = listener,
        .watch = g_unix_fd_add(listener, G_IO_IN, on_connection, service),
        .clients = g_ptr_array_new_with_free_func(client_free),
    };
    return service;
}

void aj_service_free(AjService *service)
{
    g_source_remove(service->watch);
    close_with_timeout(&service->listener);
    g_ptr_array_unref(service->clients);
    g_free(service);
}

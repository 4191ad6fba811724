#include "net/acceptor.h"

#include "common/error.h"
#include "common/fd.h"
#include "common/socket.h"

enum {
    ACCEPTS_PER_TURN = 32,
};

static void accept_some(const AjAcceptor *acceptor, guint most)
{
    for (guint i = 0; i < most; i++) {
        AjEndpoint source = { 0 };
        int client = aj_socket_accept(acceptor->socket, &source);

        if (client < 0)
            return;
        acceptor->accepted(acceptor, client, &source);
    }
}

static gboolean on_client(int socket, GIOCondition condition, gpointer acceptor)
{
    (void)socket, (void)condition;
    accept_some(acceptor, ACCEPTS_PER_TURN);
    return G_SOURCE_CONTINUE;
}

static void acceptor_free(gpointer data)
{
    AjAcceptor *acceptor = data;

    g_source_remove(acceptor->watch);
    aj_fd_clear(&acceptor->socket);
    g_free(acceptor);
}

GPtrArray *aj_acceptors_new(void)
{
    return g_ptr_array_new_with_free_func(acceptor_free);
}

gboolean aj_acceptors_add(GPtrArray *acceptors, int socket, AjAccepted accepted, gpointer data,
                          GError **error)
{
    AjAcceptor *acceptor = g_new(AjAcceptor, 1);
    AjSockaddr address = { 0 };
    socklen_t length = sizeof address;

    *acceptor = (AjAcceptor){ .socket = socket, .accepted = accepted, .data = data };
    acceptor->watch = aj_fd_watch(socket, G_IO_IN, on_client, acceptor);
    g_ptr_array_add(acceptors, acceptor);

    if (getsockname(socket, &address.any, &length) < 0 ||
        !aj_endpoint_from_sockaddr(&address.any, length, &acceptor->endpoint))
        return aj_fail_errno(error, "cannot examine the jail's listening socket");
    return TRUE;
}

void aj_acceptors_drain(const GPtrArray *acceptors)
{
    for (guint i = 0; i < acceptors->len; i++)
        accept_some(acceptors->pdata[i], G_MAXUINT);
}

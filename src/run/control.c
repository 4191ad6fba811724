#include "run/control.h"

#include <glib-unix.h>
#include <poll.h>
#include <sys/socket.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/socket.h"
#include "protocol/frame.h"
#include "store/live.h"

typedef struct {
    AjControl *control;
    int socket;
    guint watch;
} Client;

typedef struct {
    AjControlKind kind;
    AjControlHandler handler;
    gpointer data;
} Route;

struct AjControl {
    const AjStore *store;
    const char *run;
    AjQuestions *questions;
    AjNetwork *network;
    gboolean *stop_wanted;
    int listener;
    guint watch;
    GPtrArray *clients;
    GArray *routes;
};

static void client_free(gpointer data)
{
    Client *client = data;

    g_source_remove(client->watch);
    aj_fd_clear(&client->socket);
    g_free(client);
}

static void answer(const AjControl *control, const AjFrame *request, GError **error)
{
    guint32 choice = aj_frame_number(request, 0);

    if (request->length < sizeof choice || choice >= AJ_CHOICE_COUNT)
        aj_fail(error, "the answer is not one that this jail knows");
    else if (request->kind == AJ_CONTROL_DISMISSED)
        aj_questions_dismiss(control->questions, request->body + sizeof choice);
    else
        aj_questions_answer(control->questions, request->body + sizeof choice, choice,
                            request->kind == AJ_CONTROL_ANSWER              ? "cli"
                            : request->kind == AJ_CONTROL_ANSWER_FROM_WATCH ? "watch"
                                                                            : "desktop",
                            error);
}

static gboolean on_request(int socket, GIOCondition condition, gpointer data)
{
    Client *client = data;
    AjControl *control = client->control;
    g_auto(AjFrame) request = { 0 };
    g_autoptr(GError) error = NULL;
    guint16 kind = AJ_CONTROL_REPLY;

    (void)condition;
    if (!aj_frame_receive_packet(socket, &request)) {
        aj_frame_refuse_unreadable(socket);
        g_ptr_array_remove(control->clients, client);
        return G_SOURCE_CONTINUE;
    }

    for (guint i = 0; i < control->routes->len; i++) {
        const Route *route = &g_array_index(control->routes, Route, i);

        if (route->kind != request.kind)
            continue;
        aj_fd_steal(&client->socket);
        g_ptr_array_remove(control->clients, client);
        route->handler(socket, &request, route->data);
        return G_SOURCE_CONTINUE;
    }

    if (request.kind == AJ_CONTROL_STOP)
        *control->stop_wanted = TRUE;
    else if (request.kind == AJ_CONTROL_WATCHING)
        aj_network_look_for_answerers(control->network);
    else if (request.kind == AJ_CONTROL_ANSWER || request.kind == AJ_CONTROL_ANSWER_FROM_WATCH ||
             request.kind == AJ_CONTROL_ANSWER_FROM_DESKTOP || request.kind == AJ_CONTROL_DISMISSED)
        answer(control, &request, &error);
    else
        kind = AJ_UNSUPPORTED;

    g_autofree char *text = g_strndup(error == NULL ? "" : error->message, AJ_FRAME_MAX_PACKET / 2);
    aj_frame_send(socket, AJ_TEXT_FRAME(kind, request.id, text), -1, MSG_DONTWAIT);
    return G_SOURCE_CONTINUE;
}

static gboolean on_connection(int listener, GIOCondition condition, gpointer data)
{
    AjControl *control = data;
    aj_autofd int socket = aj_socket_accept(listener, NULL);
    struct ucred peer;
    socklen_t length = sizeof peer;

    (void)condition;
    if (socket < 0 || getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length) < 0 ||
        peer.uid != geteuid())
        return G_SOURCE_CONTINUE;

    Client *client = g_new(Client, 1);
    *client = (Client){ control, socket, g_unix_fd_add(socket, G_IO_IN, on_request, client) };
    aj_fd_steal(&socket);
    g_ptr_array_add(control->clients, client);
    return G_SOURCE_CONTINUE;
}

static gboolean is_readable(int fd)
{
    return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0) > 0;
}

/* The oldest client comes first, so that a grant and its revoke keep their order. */
void aj_control_catch_up(AjControl *control)
{
    for (int count = 0; count < SOMAXCONN && is_readable(control->listener); count++)
        on_connection(control->listener, G_IO_IN, control);

    g_autoptr(GPtrArray) clients = g_ptr_array_new();
    g_ptr_array_extend(clients, control->clients, NULL, NULL);
    for (guint i = 0; i < clients->len; i++) {
        Client *client = clients->pdata[i];

        if (is_readable(client->socket))
            on_request(client->socket, G_IO_IN, client);
    }
}

AjControl *aj_control_new(const AjStore *store, const char *run, AjQuestions *questions,
                          AjNetwork *network, gboolean *stop_wanted, GError **error)
{
    int listener = aj_live_listen(store, run, error);
    if (listener < 0)
        return NULL;

    AjControl *control = g_new(AjControl, 1);
    *control = (AjControl){
        .store = store,
        .run = run,
        .questions = questions,
        .network = network,
        .stop_wanted = stop_wanted,
        .listener = listener,
        .watch = g_unix_fd_add(listener, G_IO_IN, on_connection, control),
        .clients = g_ptr_array_new_with_free_func(client_free),
        .routes = g_array_new(FALSE, FALSE, sizeof(Route)),
    };
    return control;
}

void aj_control_hand_over(AjControl *control, AjControlKind kind, AjControlHandler handler,
                          gpointer data)
{
    g_array_append_vals(control->routes, &(Route){ kind, handler, data }, 1);
}

void aj_control_free(AjControl *control)
{
    aj_live_unlist(control->store, control->run);
    g_source_remove(control->watch);
    aj_fd_clear(&control->listener);
    g_ptr_array_unref(control->clients);
    g_array_unref(control->routes);
    g_free(control);
}

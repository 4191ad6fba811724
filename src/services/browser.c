/* Opens the jail's links in the host's browser, and publishes the port of a login's callback. */

#include <glib-unix.h>
#include <sys/socket.h>

#include "common/error.h"
#include "common/text.h"
#include "decide/rate_limit.h"
#include "net/port_questions.h"
#include "plan/host_program.h"
#include "policy/link.h"
#include "protocol/browser_protocol.h"
#include "protocol/message.h"
#include "services/service.h"

enum {
    CALLBACK_MINUTES = 5,
    MAX_REQUESTS = 16,
    LONGEST_DETAIL = 200,
    TAB_BURST = 5,
};

typedef struct {
    AjClient client;
    char *url; /* may hold a secret, so it is never logged */
    AjBrowserLink link;
} Request;

static char *find_opener(const AjFileMap *files, GError **error)
{
    char *program =
        g_getenv("BROWSER") == NULL ? NULL : aj_host_program_find(files, g_getenv("BROWSER"));

    if (program == NULL && (program = aj_host_program_find(files, "xdg-open")) == NULL)
        aj_fail(error, "the host has no xdg-open; install it, or set BROWSER to a program");
    return program;
}

static gboolean open_on_host(const Request *request, GError **error)
{
    AjService *service = request->client.service;
    const AjFileMap *files = service->decider->run->plan->files;
    guint16 port = request->link.loopback_port;

    if (!aj_rate_limit_take(&service->rate_clock, TAB_BURST))
        return aj_fail(error, "too many links at once; wait a few seconds");

    g_autofree char *program = find_opener(files, error);
    if (program == NULL)
        return FALSE;
    if (port != 0 && !aj_ports_open_briefly(service->ports, port, CALLBACK_MINUTES * 60, error)) {
        aj_error_add_cure(
            error, "end what holds it, or for a server of the host's, allow localhost:%u", port);
        return FALSE;
    }

    g_auto(GStrv) environment = aj_host_program_environment(files);
    return g_spawn_async("/", (char *[]){ program, request->url, NULL }, environment,
                         G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL,
                         aj_host_program_detach, NULL, NULL, error);
}

/* Replies and frees the request. `problem` is NULL if the link was opened. */
static void reply(Request *request, const char *problem)
{
    AjBrowserMessage message = { "" };

    if (problem != NULL)
        g_snprintf(message.text, sizeof message.text, "the link was not opened: %s", problem);
    aj_message_send(request->client.socket, &message, sizeof message, -1, MSG_DONTWAIT);
    aj_client_drop(&request->client);
}

/* Refuses a link for a reason that no rule would change. */
static void forbid(Request *request, AjAction action, const char *answered_by, const GError *error)
{
    aj_decide_forbid(request->client.service->decider, action, error->message, answered_by);
    reply(request, error->message);
}

static void on_decided(const AjAction *action, AjAnswer answer, gpointer data)
{
    Request *request = data;
    g_autoptr(GError) error = NULL;

    if (!answer.allowed) {
        reply(request, action->cure);
    } else if (!open_on_host(request, &error)) {
        forbid(request, *action, answer.by, error);
    } else {
        aj_decide_record(request->client.service->decider, action, answer);
        reply(request, NULL);
    }
}

static void decide(Request *request)
{
    AjDecider *decider = request->client.service->decider;
    g_autofree char *shown = aj_text_escape_short(request->url, LONGEST_DETAIL);
    g_autofree char *detail =
        request->link.loopback_port == 0
            ? g_strdup(shown)
            : g_strdup_printf("port %u let in for %d minutes, and %s", request->link.loopback_port,
                              CALLBACK_MINUTES, shown);
    AjAction action = {
        .section = AJ_SECTION_SERVICES,
        .rule = aj_browser_link_judge(aj_decider_policy(decider), &request->link),
        .subject = request->link.subject,
        .detail = detail,
        .variant = request->url,
    };

    /* A server that outlasts a login is asked about shortly before its port closes again. */
    if (action.rule != NULL && action.rule->verdict != AJ_VERDICT_DENY)
        aj_port_questions_defer(aj_ports_questions(request->client.service->ports),
                                request->link.loopback_port, (CALLBACK_MINUTES - 1) * 60);
    aj_decide(decider, &action, on_decided, request, &request->client.pending);
}

static gboolean on_request(int socket, GIOCondition condition, gpointer data)
{
    Request *request = data;
    g_autoptr(GError) error = NULL;
    AjBrowserMessage message;

    (void)condition;
    request->client.watch = 0;
    if (aj_service_receive(socket, &message, sizeof message) != sizeof message) {
        aj_client_drop(&request->client);
        return G_SOURCE_REMOVE;
    }

    request->url = g_strndup(message.text, sizeof message.text);
    if (aj_browser_link_parse(request->url, &request->link, &error))
        decide(request);
    else
        forbid(request, (AjAction){ AJ_SECTION_SERVICES, .subject = "browser" }, NULL, error);
    return G_SOURCE_REMOVE;
}

static void start(AjClient *client)
{
    client->watch = g_unix_fd_add(client->socket, G_IO_IN, on_request, client);
}

static void stop(AjClient *client)
{
    Request *request = (Request *)client;

    aj_browser_link_clear(&request->link);
    g_free(request->url);
}

const AjServiceClass aj_browser_service = { MAX_REQUESTS, sizeof(Request), start, stop };

#include "services/browser.h"

#include <glib-unix.h>
#include <sys/socket.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/socket.h"
#include "common/text.h"
#include "protocol/browser_protocol.h"
#include "protocol/message.h"

#include "jail/io_timeout.h"
#include "policy/link.h"
#include "services/opener.h"

enum {
    CALLBACK_MINUTES = 5,
    MAX_REQUESTS = 16,
    LONGEST_DETAIL = 200,
    /* After a burst of this many tabs, one more is opened every few seconds. */
    BURST = 5,
    REFILL_US = 5 * G_USEC_PER_SEC,
};

typedef struct {
    AjBrowser *browser;
    int socket;
    guint watch;
    char *url;
    AjBrowserLink link;
    const AjRule *rule;
} Request;

struct AjBrowser {
    AjBrowserSetup setup;
    int listener;
    guint watch;
    GPtrArray *requests;
    gint64 paid_until;
};

/* The jail may have sent descriptors along, whose close the kernel does in our name. */
static void close_guarded(int *socket)
{
    aj_io_timeout(TRUE);
    aj_fd_clear(socket);
    aj_io_timeout(FALSE);
}

static void request_free(gpointer data)
{
    Request *request = data;

    g_clear_handle_id(&request->watch, g_source_remove);
    close_guarded(&request->socket);
    aj_browser_link_clear(&request->link);
    g_free(request->url);
    g_free(request);
}

static gboolean open_on_host(const Request *request, GError **error)
{
    AjBrowser *browser = request->browser;
    const AjFileMap *files = browser->setup.plan->files;

    gint64 now = g_get_monotonic_time();
    gint64 paid_until = MAX(browser->paid_until, now) + REFILL_US;

    if (paid_until > now + (gint64)BURST * REFILL_US)
        return aj_fail(error, "too many links at once; wait a few seconds");
    browser->paid_until = paid_until;

    g_autofree char *program = aj_opener_find(files, error);
    if (program == NULL)
        return FALSE;
    if (request->link.loopback_port != 0 &&
        !aj_ports_open_briefly(browser->setup.ports, request->link.loopback_port,
                               CALLBACK_MINUTES * 60, error)) {
        aj_error_add_cure(error,
                          "end what holds it, or for a server of the host's, allow "
                          "localhost:%u",
                          request->link.loopback_port);
        return FALSE;
    }

    return aj_opener_run(files, program, request->url, error);
}

/* `objection` is NULL for a link that was opened. The URL may hold a secret, and is not logged. */
static void conclude(Request *request, const GError *objection, const char *answered_by)
{
    const AjBrowserSetup *setup = &request->browser->setup;
    const char *subject = request->link.subject != NULL ? request->link.subject : "browser";
    AjBrowserMessage reply = { "" };

    aj_audit_record(setup->audit,
                    &(AjEvent){ "service", subject,
                                objection == NULL ? AJ_VERDICT_ALLOW : AJ_VERDICT_DENY,
                                request->rule, .answered_by = answered_by });
    if (objection != NULL) {
        aj_summary_add_refusal(setup->summary, subject, NULL, objection->message);
        g_snprintf(reply.text, sizeof reply.text, "the link was not opened: %s",
                   objection->message);
    }
    aj_message_send(request->socket, &reply, sizeof reply, -1, MSG_DONTWAIT);
    g_ptr_array_remove_fast(request->browser->requests, request);
}

static void on_answer(AjAnswer answer, gpointer data)
{
    Request *request = data;
    g_autoptr(GError) objection = NULL;

    if (answer.allowed)
        open_on_host(request, &objection);
    else
        aj_fail(&objection, "to allow it, under [services]: %s = allow", request->link.subject);
    conclude(request, objection, answer.by);
}

static void ask(Request *request)
{
    g_autofree char *shown = aj_text_escape_short(request->url, LONGEST_DETAIL);
    g_autofree char *detail =
        request->link.loopback_port == 0
            ? g_strdup(shown)
            : g_strdup_printf("port %u let in for %d minutes, and %s", request->link.loopback_port,
                              CALLBACK_MINUTES, shown);
    AjQuery query = { AJ_SECTION_SERVICES, request->link.subject, "", detail, request->url };

    aj_questions_ask(request->browser->setup.questions, &query, on_answer, request);
}

static gboolean on_request(int socket, GIOCondition condition, gpointer data)
{
    Request *request = data;
    g_autoptr(GError) objection = NULL;
    AjBrowserMessage message;

    (void)condition;
    request->watch = 0;
    gssize length = aj_io_timeout(TRUE) ? recv(socket, &message, sizeof message, MSG_DONTWAIT) : -1;
    aj_io_timeout(FALSE);

    if (length != sizeof message) {
        g_ptr_array_remove_fast(request->browser->requests, request);
        return G_SOURCE_REMOVE;
    }

    request->url = g_strndup(message.text, sizeof message.text);
    if (!aj_browser_link_parse(request->url, &request->link, &objection)) {
        conclude(request, objection, NULL);
        return G_SOURCE_REMOVE;
    }

    request->rule = aj_browser_link_judge(request->browser->setup.plan->policy, &request->link);
    if (request->rule->verdict == AJ_VERDICT_ASK)
        ask(request);
    else
        on_answer((AjAnswer){ request->rule->verdict == AJ_VERDICT_ALLOW, NULL }, request);
    return G_SOURCE_REMOVE;
}

static gboolean on_connection(int listener, GIOCondition condition, gpointer data)
{
    AjBrowser *browser = data;
    int socket = aj_socket_accept(listener, NULL);

    (void)condition;
    if (socket < 0 || browser->requests->len == MAX_REQUESTS) {
        close_guarded(&socket);
        return G_SOURCE_CONTINUE;
    }

    Request *request = g_new(Request, 1);
    *request =
        (Request){ browser, socket, .watch = g_unix_fd_add(socket, G_IO_IN, on_request, request) };

    g_ptr_array_add(browser->requests, request);
    return G_SOURCE_CONTINUE;
}

AjBrowser *aj_browser_new(const AjBrowserSetup *setup, int listener)
{
    AjBrowser *browser = g_new(AjBrowser, 1);

    *browser =
        (AjBrowser){ *setup, listener, g_unix_fd_add(listener, G_IO_IN, on_connection, browser),
                     g_ptr_array_new_with_free_func(request_free), 0 };
    return browser;
}

void aj_browser_free(AjBrowser *browser)
{
    g_source_remove(browser->watch);
    close_guarded(&browser->listener);
    g_ptr_array_unref(browser->requests);
    g_free(browser);
}

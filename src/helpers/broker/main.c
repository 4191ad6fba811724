/* agentjail-broker: the DNS stub and the TCP relay of one jail. */
#include <malloc.h>
#include <signal.h>
#include <unistd.h>

#include "common/error.h"
#include "common/process.h"
#include "helpers/broker/confine.h"
#include "helpers/broker/connection.h"
#include "helpers/broker/dns_stub.h"
#include "helpers/broker/poller.h"
#include "helpers/broker/proxy_server.h"
#include "protocol/message.h"

static AjChannel *supervisor;

static void on_order(void *received, int fd, gpointer unused)
{
    AjBrokerMessage *order = received;

    (void)unused;
    aj_broker_message_clamp(order);
    switch (order->kind) {
    case AJ_BROKER_SERVE_DNS:
        aj_dns_stub_start(fd, supervisor);
        break;
    case AJ_BROKER_ANSWER:
        aj_dns_stub_answer(order);
        break;
    case AJ_BROKER_DIAL:
        aj_connection_open(order, fd);
        break;
    case AJ_BROKER_PERMIT:
        aj_connection_permit(order);
        break;
    case AJ_BROKER_GREET:
        aj_proxy_server_open(fd, supervisor);
        break;
    case AJ_BROKER_FINISH:
        aj_connections_finish();
        break;
    default:
        _exit(AJ_EXIT_FAILED);
    }
}

static void on_supervisor_gone(gpointer unused)
{
    (void)unused;
    _exit(0);
}

static gboolean report_start(const GError *failure)
{
    AjBrokerMessage report = { .kind = failure == NULL ? AJ_BROKER_READY : AJ_BROKER_FAILED };

    if (failure != NULL)
        g_strlcpy(report.text, failure->message, sizeof report.text);
    return aj_message_send(AJ_HELPER_CHANNEL_FD, &report, sizeof report, -1, 0);
}

int main(void)
{
    static const AjChannelClass class = { sizeof(AjBrokerMessage), on_order, on_supervisor_gone };
    g_autoptr(GError) error = NULL;

    if (!aj_process_is_helper())
        return AJ_EXIT_FAILED;

    signal(SIGPIPE, SIG_IGN);
    mallopt(M_ARENA_MAX, 1); /* The lookup threads allocate too little to deserve one each. */

    gboolean ready = aj_broker_confine(&error) && aj_poller_init(&error);
    if (!report_start(error) || !ready)
        return AJ_EXIT_FAILED;

    supervisor = aj_channel_new(AJ_HELPER_CHANNEL_FD, &class, NULL);
    aj_connections_init(supervisor);
    for (;;)
        g_main_context_iteration(NULL, TRUE);
}

/* agentjail-broker: the DNS stub and the TCP relay of one jail. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "helpers/broker/connection.h"
#include "helpers/broker/dns_stub.h"
#include "helpers/broker/poller.h"
#include "helpers/broker/proxy_server.h"
#include "protocol/helper.h"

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
    case AJ_BROKER_FORWARD:
    case AJ_BROKER_REFUSE:
        aj_dns_stub_answer(order);
        break;
    case AJ_BROKER_DIAL:
        aj_connection_open(order, fd);
        break;
    case AJ_BROKER_PERMIT:
        aj_connection_permit(order);
        break;
    case AJ_BROKER_SERVE_PROXY:
        aj_proxy_server_open(fd, supervisor);
        break;
    case AJ_BROKER_FINISH:
        aj_connections_finish();
        break;
    case AJ_BROKER_CUT:
        aj_connection_cut(order->id);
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

static gboolean confine(GError **error)
{
    /* Network managers replace the file behind this link, so its whole directory is needed. */
    g_autofree char *resolv_conf = realpath("/etc/resolv.conf", NULL);
    g_autofree char *directory = g_path_get_dirname(resolv_conf != NULL ? resolv_conf : "/");
    /* What getaddrinfo() reads and loads. */
    const char *const paths[] = {
        "/etc", "/usr", "/lib", "/lib64", "/nix/store", "/etc/hosts", "/etc/resolv.conf", directory,
    };
    int readable[G_N_ELEMENTS(paths)];

    for (gsize i = 0; i < G_N_ELEMENTS(paths); i++)
        readable[i] = strcmp(paths[i], "/") == 0 ? -1 : open(paths[i], O_PATH | O_CLOEXEC);

    gboolean confined =
        aj_helper_confine(&aj_filters[AJ_FILTER_BROKER], readable, G_N_ELEMENTS(paths), error);
    for (gsize i = 0; i < G_N_ELEMENTS(paths); i++)
        aj_fd_clear(&readable[i]);
    return confined;
}

int main(void)
{
    static const AjChannelClass class = { sizeof(AjBrokerMessage), on_order, on_supervisor_gone };
    g_autoptr(GError) error = NULL;

    aj_helper_start();

    gboolean ready = confine(&error) && aj_poller_init(&error);
    AjBrokerMessage report = { .kind = ready ? AJ_BROKER_READY : AJ_BROKER_FAILED };

    g_strlcpy(report.text, ready ? "" : error->message, sizeof report.text);
    aj_helper_reply(&report, sizeof report);
    if (!ready)
        return AJ_EXIT_FAILED;

    supervisor = aj_channel_new(AJ_HELPER_CHANNEL_FD, &class, NULL);
    aj_connections_init(supervisor);
    for (;;)
        g_main_context_iteration(NULL, TRUE);
}

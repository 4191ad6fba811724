#include "net/port_hints.h"

#include "net/listeners.h"
#include "policy/network.h"

enum {
    MAX_HINTS = 3, /* of each kind */
    DNS_PORT = 53,
};

void aj_port_hints_note(AjPortHints *hints, guint16 port, gboolean by_server)
{
    if (port != 0 && port != DNS_PORT && port < AJ_FIRST_EPHEMERAL_PORT)
        (by_server ? hints->served : hints->dialled)[port / 8] |= 1 << port % 8;
}

void aj_port_hints_report(const AjPortHints *hints, const AjEgress *egress)
{
    const AjPorts *ports = egress->ports;
    AjDecider *decider = egress->decider;
    const AjPolicy *policy = aj_decider_policy(decider);
    guint servers = 0;
    guint clients = 0;

    for (guint port = 0; port < AJ_FIRST_EPHEMERAL_PORT; port++) {
        if (hints->served[port / 8] >> port % 8 & 1) {
            if (!aj_ports_was_open(ports, port) && servers++ < MAX_HINTS)
                aj_summary_add_notice(decider->summary,
                                      "a server listened on port %u; to reach it from outside: "
                                      "--publish %u, or under [ports]: %u = publish",
                                      port, port, port);
        } else if (hints->dialled[port / 8] >> port % 8 & 1 && !aj_ports_was_open(ports, port)) {
            if (!aj_host_listens(port) ||
                aj_egress_foresee(egress, &(AjEndpoint){ aj_loopback_v4, port }) ==
                    AJ_VERDICT_ALLOW)
                continue;

            g_autofree char *subject = g_strdup_printf("localhost:%u", port);
            AjAction action = { AJ_SECTION_NETWORK, aj_network_judge_localhost(policy, port).rule,
                                .subject = subject };

            aj_decide_suggest(decider, &action, "a server of yours");
            if (clients++ < MAX_HINTS)
                aj_summary_add_notice(
                    decider->summary,
                    "the jail has its own localhost; to reach the host's port %u: "
                    "--allow localhost:%u, or under [network]: localhost:%u = allow",
                    port, port, port);
        }
    }
}

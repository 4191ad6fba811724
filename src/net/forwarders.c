#include "net/forwarders.h"

#include "host/loopback.h"
#include "jail/run_in_namespace.h"
#include "net/listeners.h"
#include "policy/network.h"

static gboolean is_needed(const AjEgress *egress, guint16 port)
{
    const AjGate *gate = egress->gate;

    return aj_network_names_host_port(aj_decider_policy(egress->decider), port) &&
           (egress->decider->run->plan->features & AJ_HAS_OWN_NETWORK) &&
           !aj_egress_leads_back(egress, &(AjEndpoint){ aj_loopback_v4, port }) &&
           (gate == NULL || (gate->update == NULL && !aj_listeners_can_be_found()));
}

static gboolean bind_in_jail(gconstpointer data, int *fd, GError **error)
{
    const AjEndpoint *endpoint = data;

    *fd = aj_loopback_bind(SOCK_STREAM, endpoint, error);
    if (*fd < 0 && !aj_address_is_v4(&endpoint->address) && aj_loopback_lacks_ipv6(*error))
        g_clear_error(error);
    return *error == NULL;
}

static gboolean ensure(const AjForwarders *forwarders, AjEndpoint endpoint, GError **error)
{
    GPtrArray *acceptors = forwarders->acceptors;
    int socket = -1;

    for (guint i = 0; i < acceptors->len; i++) {
        const AjEndpoint *present = &((const AjAcceptor *)acceptors->pdata[i])->endpoint;

        if (present->port == endpoint.port &&
            aj_address_equal(&present->address, &endpoint.address))
            return TRUE;
    }
    return aj_run_in_namespace(*forwarders->namespace, bind_in_jail, &endpoint, &socket, error) &&
           (socket < 0 ||
            aj_acceptors_add(acceptors, socket, forwarders->accepted, forwarders->data, error));
}

gboolean aj_forwarders_match(const AjForwarders *forwarders, const AjEgress *egress, GError **error)
{
    g_autoptr(GArray) ports = aj_network_ports_of_localhost(aj_decider_policy(egress->decider));
    GPtrArray *acceptors = forwarders->acceptors;

    for (guint i = acceptors->len; i > 0; i--)
        if (!is_needed(egress, ((const AjAcceptor *)acceptors->pdata[i - 1])->endpoint.port))
            g_ptr_array_remove_index(acceptors, i - 1);
    for (guint i = 0; i < ports->len; i++) {
        guint16 port = g_array_index(ports, guint16, i);

        if (is_needed(egress, port) &&
            (!ensure(forwarders, (AjEndpoint){ aj_loopback_v4, port }, error) ||
             !ensure(forwarders, (AjEndpoint){ aj_loopback_v6, port }, error)))
            return FALSE;
    }
    return TRUE;
}

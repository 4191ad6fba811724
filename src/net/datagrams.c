#include "net/datagrams.h"

#include "common/error.h"
#include "common/text.h"
#include "jail/run_in_namespace.h"

void aj_datagrams_note(AjDatagrams *datagrams, const AjEgress *egress, const AjDial *dial)
{
    const AjEndpoint *destination = &dial->destination;

    /* Resolvers connect to every address that they were given, to rank them. */
    if (aj_names_find(egress->names, &destination->address) != NULL ||
        datagrams->count == G_N_ELEMENTS(datagrams->dials))
        return;
    for (guint i = 0; i < datagrams->count; i++)
        if (datagrams->dials[i].destination.port == destination->port &&
            aj_address_equal(&datagrams->dials[i].destination.address, &destination->address))
            return;
    datagrams->dials[datagrams->count++] = *dial;
}

/* Succeeds if the kernel has counted no datagram for a closed port in this network namespace. */
static gboolean check_none_was_sent(gconstpointer unused, int *fd, GError **error)
{
    g_autofree char *v4 = NULL;
    g_autofree char *v6 = NULL;

    (void)unused, (void)fd;
    if (!g_file_get_contents("/proc/self/net/snmp", &v4, NULL, error))
        return FALSE;
    g_file_get_contents("/proc/self/net/snmp6", &v6, NULL, NULL);

    /* The second number on this line is NoPorts. */
    if (g_regex_match_simple("^Udp: [0-9]+ 0 ", v4, G_REGEX_MULTILINE, 0) &&
        (v6 == NULL || aj_text_number_after_key(v6, "Udp6NoPorts") == 0))
        return TRUE;
    return aj_fail(error, "a datagram was sent");
}

void aj_datagrams_report(const AjDatagrams *datagrams, const AjEgress *egress, int namespace)
{
    if (datagrams->count == 0 ||
        aj_run_in_namespace(namespace, check_none_was_sent, NULL, NULL, NULL))
        return;
    for (guint i = 0; i < datagrams->count; i++)
        aj_egress_refuse_udp(egress, &datagrams->dials[i]);
}

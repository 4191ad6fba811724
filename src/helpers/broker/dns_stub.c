#include "helpers/broker/dns_stub.h"

#include "helpers/broker/dns_packet.h"
#include "helpers/broker/dns_records.h"
#include "helpers/broker/poller.h"

enum {
    /* While this many queries are unanswered, the rest wait in the socket. */
    MAX_PENDING = 256,
    /* Large enough for a burst of queries. A dropped query costs its client five seconds. */
    SOCKET_BUFFER = 4 * 1024 * 1024,
};

typedef struct {
    AjDnsQuery query;
    AjSockaddr client;
    socklen_t client_length;
} Pending;

static struct {
    AjPoller poller;
    AjChannel *supervisor;
    GHashTable *pending;
    guint32 last_id;
} stub;

static void on_query(AjPoller *poller)
{
    g_autofree Pending *pending = g_new(Pending, 1);
    guint8 packet[AJ_DNS_MAX_PACKET];

    pending->client_length = sizeof pending->client;

    gssize length = recvfrom(poller->fd, packet, sizeof packet, MSG_DONTWAIT, &pending->client.any,
                             &pending->client_length);
    if (length < 0 || !aj_dns_parse_query(packet, length, &pending->query))
        return;

    AjBrokerMessage lookup = { .kind = AJ_BROKER_LOOKUP,
                               .id = ++stub.last_id,
                               .record_type = pending->query.type };
    g_strlcpy(lookup.text, pending->query.name, sizeof lookup.text);
    g_hash_table_insert(stub.pending, GUINT_TO_POINTER(lookup.id), g_steal_pointer(&pending));
    aj_channel_send(stub.supervisor, &lookup, -1);
    if (g_hash_table_size(stub.pending) >= MAX_PENDING)
        aj_poller_set(poller, 0);
}

void aj_dns_stub_start(int socket, AjChannel *supervisor)
{
    stub.poller = (AjPoller){ .fd = socket, .ready = on_query };
    stub.supervisor = supervisor;
    stub.pending = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    setsockopt(socket, SOL_SOCKET, SO_RCVBUF, &(int){ SOCKET_BUFFER }, sizeof(int));
    aj_poller_set(&stub.poller, EPOLLIN);
}

/* `records` may be empty. */
static void send_reply(guint32 id, Pending *pending, AjBytes records)
{
    struct iovec parts[] = { { pending->query.packet, pending->query.length },
                             { (void *)records.data, records.length } };
    struct msghdr message = { &pending->client, pending->client_length, .msg_iov = parts,
                              .msg_iovlen = G_N_ELEMENTS(parts) };

    sendmsg(stub.poller.fd, &message, MSG_DONTWAIT);
    g_hash_table_remove(stub.pending, GUINT_TO_POINTER(id));
    aj_poller_set(&stub.poller, EPOLLIN);
}

static void on_records(guint32 id, AjBytes reply)
{
    Pending *pending = g_hash_table_lookup(stub.pending, GUINT_TO_POINTER(id));

    if (pending != NULL)
        send_reply(id, pending, aj_dns_adopt_reply(&pending->query, reply));
}

void aj_dns_stub_answer(const AjBrokerMessage *answer)
{
    Pending *pending = g_hash_table_lookup(stub.pending, GUINT_TO_POINTER(answer->id));

    if (pending == NULL)
        return;
    if (answer->kind == AJ_BROKER_FORWARD) {
        aj_dns_records_look_up(answer->id, answer->text, pending->query.type, on_records);
        return;
    }

    if (answer->kind == AJ_BROKER_REFUSE)
        aj_dns_make_refusal(&pending->query);
    else
        aj_dns_make_reply(&pending->query, answer->address_count > 0 ? answer->addresses : NULL);
    send_reply(answer->id, pending, (AjBytes){ 0 });
}

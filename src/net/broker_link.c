#include "net/broker_link.h"

#include <glib-unix.h>
#include <sys/resource.h>

#include "common/fd.h"
#include "common/process.h"
#include "common/socket.h"
#include "host/loopback.h"
#include "net/lookups.h"
#include "policy/no_proxy.h"
#include "protocol/broker_protocol.h"
#include "protocol/channel.h"
#include "protocol/helper.h"

enum {
    MAX_CONNECTIONS = 8192,
    SPARE_DESCRIPTORS = 256,
    /* How long the broker may go on delivering, after an exit and after an interruption. */
    DRAIN_MS = 30000,
    INTERRUPTED_DRAIN_MS = 100,
    /* A broker that takes longer to cut a connection is ended, which cuts them all. */
    CUT_MS = 5000,
    /* One lookup serves a burst of connections, though each is still judged by itself. */
    RESOLVED_CACHE_US = G_USEC_PER_SEC,
};

struct AjBrokerLink {
    AjEgress *egress;
    const char *program;
    const AjBrokerEvents *events;
    gpointer data;
    GStrv proxies; /* the broker's whole environment */

    int dns_socket;
    guint dns_watch;
    GPid pid;
    AjChannel *channel;
    gboolean ready;
    gboolean broken;
    GHashTable *resolved; /* name → the broker's message with its addresses */
    gint64 resolved_since;
};

static void watch_dns(AjBrokerLink *link);

/* Programs disagree on the letter case of proxy variables. Most prefer lower case. */
static const char *get_either_case(const char *name)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    const char *value = g_getenv(lower);

    if (value == NULL || *value == '\0')
        value = g_getenv(name);
    return value == NULL ? "" : value;
}

static GStrv find_proxies(void)
{
    static const char *const names[] = { "HTTPS_PROXY", "HTTP_PROXY" };
    GStrv environment = g_new0(char *, 1);

    for (gsize i = 0; i < G_N_ELEMENTS(names); i++)
        if (*get_either_case(names[i]) != '\0')
            environment = g_environ_setenv(environment, names[i], get_either_case(names[i]), TRUE);
    return environment;
}

static gboolean may_use_proxy(const AjBrokerLink *link, const AjConnection *connection)
{
    const AjEndpoint *destination = &connection->dial.destination;

    /* A proxy would read the secret, and its error page could quote it to the jail. */
    return *link->proxies != NULL && !connection->has_plain_secret &&
           !aj_loopback_holds(&destination->address) &&
           !aj_no_proxy_matches(get_either_case("NO_PROXY"), connection->name, destination);
}

static void stop_broker(AjBrokerLink *link)
{
    g_clear_pointer(&link->channel, aj_channel_free);
    aj_helper_kill(&link->pid);
}

static void answer_lookup(AjBrokerLink *link, const AjBrokerMessage *question)
{
    AjBrokerMessage answer = aj_lookup_answer(link->egress, question);
    const char *name = aj_names_find(link->egress->names, &answer.addresses[0]);

    if (name != NULL)
        link->events->name_assigned(name, &answer.addresses[0], link->data);
    aj_channel_send(link->channel, &answer, -1);
}

static GHashTable *recently_resolved(AjBrokerLink *link)
{
    gint64 now = g_get_monotonic_time();

    if (now - link->resolved_since > RESOLVED_CACHE_US) {
        g_hash_table_remove_all(link->resolved);
        link->resolved_since = now;
    }
    return link->resolved;
}

static void judge_resolved(AjBrokerLink *link, AjConnection *connection, AjBrokerMessage *message)
{
    if (message->by_proxy) {
        message->by_proxy = aj_egress_permit_proxy(link->egress, connection, message->addresses,
                                                   message->address_count);
        return;
    }
    if (connection->name != NULL)
        g_hash_table_replace(recently_resolved(link), g_strdup(connection->name),
                             g_memdup2(message, sizeof *message));
    message->address_count = aj_egress_filter_addresses(link->egress, connection,
                                                        message->addresses, message->address_count);
}

static void on_connection_message(AjBrokerLink *link, AjBrokerMessage *message)
{
    AjConnection *connection =
        aj_connection_table_find(&link->egress->connections, message->id, AJ_STAGE_BROKER);

    if (connection == NULL)
        return;
    if (message->kind == AJ_BROKER_RESOLVED) {
        judge_resolved(link, connection, message);
        message->kind = AJ_BROKER_PERMIT;
        aj_channel_send(link->channel, message, -1);
    } else if (message->kind == AJ_BROKER_WRONG_NAME) {
        aj_egress_record_wrong_name(link->egress, connection, message->text);
    } else if (message->kind == AJ_BROKER_CLOSED) {
        if (message->by_proxy)
            aj_summary_add_warning(
                link->egress->decider->summary,
                "%s was not reached: %s; check that variable, or name the host in NO_PROXY",
                connection->subject, message->text);
        if (*message->text != '\0')
            aj_egress_record_allowed(link->egress, connection, message->text);
        aj_connection_table_leave(&link->egress->connections, connection, AJ_STAGE_BROKER);
    }
}

static void warn_of_broker(AjBrokerLink *link, const char *cause)
{
    aj_summary_add_warning(link->egress->decider->summary,
                           "the jail had no network: %s; see agentjail doctor", cause);
}

static void on_broker_message(void *received, int fd, gpointer data)
{
    AjBrokerLink *link = data;
    AjBrokerMessage *message = received;

    aj_autofd int client = fd;
    AjDial dial = { .destination.port = message->port,
                    .is_tcp = TRUE,
                    .is_plain_request = message->is_plain_request != 0 };

    aj_broker_message_clamp(message);
    if (message->kind == AJ_BROKER_TARGET && client >= 0)
        link->events->proxy_request(message->text, &dial, aj_fd_steal(&client), link->data);
    else if (message->kind == AJ_BROKER_READY)
        link->ready = TRUE;
    else if (message->kind == AJ_BROKER_FAILED)
        warn_of_broker(link, message->text);
    else if (message->kind == AJ_BROKER_LOOKUP)
        answer_lookup(link, message);
    else
        on_connection_message(link, message);
}

static void give_up_on_broker(AjBrokerLink *link, const char *cause)
{
    warn_of_broker(link, cause);
    link->broken = TRUE;
    aj_fd_clear(&link->dns_socket); /* Lookups now fail at once. */
}

/* The broker's connections died with it. The next use starts a new one, if this one ever worked. */
static void on_broker_closed(gpointer data)
{
    AjBrokerLink *link = data;

    stop_broker(link);
    aj_connection_table_leave_all(&link->egress->connections, AJ_STAGE_BROKER);
    if (link->ready)
        watch_dns(link);
    else
        give_up_on_broker(link, AJ_BROKER_NAME " ended as it started");
}

static gboolean ensure_broker(AjBrokerLink *link)
{
    static const AjChannelClass class = {
        sizeof(AjBrokerMessage),
        on_broker_message,
        on_broker_closed,
    };
    g_autoptr(GError) error = NULL;

    if (link->channel != NULL || link->broken)
        return !link->broken;

    g_clear_handle_id(&link->dns_watch, g_source_remove);
    int socket = aj_helper_spawn(link->program, link->proxies, &link->pid, &error);
    if (socket < 0) {
        give_up_on_broker(link, error->message);
        return FALSE;
    }

    link->ready = FALSE;
    link->channel = aj_channel_new(socket, &class, link);
    if (link->dns_socket >= 0)
        aj_channel_send(link->channel, &(AjBrokerMessage){ .kind = AJ_BROKER_SERVE_DNS },
                        fcntl(link->dns_socket, F_DUPFD_CLOEXEC, 0));
    return TRUE;
}

static gboolean on_first_query(int socket, GIOCondition condition, gpointer link)
{
    (void)socket, (void)condition;
    ensure_broker(link);
    return G_SOURCE_REMOVE;
}

static void watch_dns(AjBrokerLink *link)
{
    if (link->dns_socket >= 0)
        link->dns_watch = g_unix_fd_add(link->dns_socket, G_IO_IN, on_first_query, link);
}

static void fill_dial_order(const AjConnection *connection, AjBrokerMessage *order)
{
    const AjAddress *dialled = &connection->dial.destination.address;

    order->port = connection->dial.destination.port;
    order->is_plain_request = connection->dial.is_plain_request;
    if (connection->name != NULL) {
        g_strlcpy(order->text, connection->name, sizeof order->text);
        return;
    }

    if (!aj_loopback_holds(dialled)) {
        order->addresses[order->address_count++] = *dialled;
        return;
    }

    /* Try both loopback addresses, since the host's server may listen on only one. */
    gboolean is_v4 = aj_address_is_v4(dialled);
    order->addresses[order->address_count++] = is_v4 ? aj_loopback_v4 : aj_loopback_v6;
    order->addresses[order->address_count++] = is_v4 ? aj_loopback_v6 : aj_loopback_v4;
}

/* Uses the cached addresses of the name, if any. FALSE if all of them are refused. */
static gboolean add_known_addresses(AjBrokerLink *link, AjConnection *connection,
                                    AjBrokerMessage *order)
{
    const AjBrokerMessage *known = g_hash_table_lookup(recently_resolved(link), connection->name);

    if (known == NULL || order->by_proxy)
        return TRUE;
    memcpy(order->addresses, known->addresses, sizeof order->addresses);
    order->address_count = aj_egress_filter_addresses(link->egress, connection, order->addresses,
                                                      known->address_count);
    return order->address_count > 0;
}

static guint count_connections(const AjBrokerLink *link)
{
    return link->egress->connections.count[AJ_STAGE_BROKER];
}

static gboolean has_room(AjBrokerLink *link)
{
    if (count_connections(link) < link->egress->capacity)
        return TRUE;

    g_autofree char *reason = g_strdup_printf("more than %u at once", link->egress->capacity);
    aj_decide_record_limit(link->egress->decider, "connections", "some connections",
                           AJ_VERDICT_DENY, reason);
    return FALSE;
}

void aj_broker_link_serve_proxy(AjBrokerLink *link, int client)
{
    if (ensure_broker(link))
        aj_channel_send(link->channel, &(AjBrokerMessage){ .kind = AJ_BROKER_SERVE_PROXY }, client);
    else
        aj_socket_reset(&client);
}

void aj_broker_link_dial(AjBrokerLink *link, AjConnection *connection)
{
    if (!has_room(link) || !ensure_broker(link))
        return;

    AjBrokerMessage order = { .kind = AJ_BROKER_DIAL, .by_proxy = may_use_proxy(link, connection) };
    fill_dial_order(connection, &order);
    if (connection->name == NULL)
        aj_egress_record_allowed(link->egress, connection, NULL);
    else if (!add_known_addresses(link, connection, &order))
        return;

    aj_connection_table_enter(&link->egress->connections, connection, AJ_STAGE_BROKER);
    order.id = connection->id;
    aj_channel_send(link->channel, &order, aj_fd_steal(&connection->client));
}

void aj_broker_link_cut(AjBrokerLink *link, AjConnection *connection)
{
    g_autoptr(AjConnection) held = g_rc_box_acquire(connection);
    gint64 deadline = g_get_monotonic_time() + CUT_MS * G_TIME_SPAN_MILLISECOND;

    held->is_cut = TRUE;
    if (held->stages & 1U << AJ_STAGE_BROKER)
        aj_channel_send(link->channel, &(AjBrokerMessage){ .kind = AJ_BROKER_CUT, .id = held->id },
                        -1);
    while (held->stages & 1U << AJ_STAGE_BROKER)
        if (g_get_monotonic_time() > deadline || !aj_channel_await(link->channel, CUT_MS))
            on_broker_closed(link);
}

/* The broker needs two descriptors for each connection, and inherits our RLIMIT_NOFILE. */
guint aj_broker_find_capacity(void)
{
    struct rlimit limit = { 0 };

    getrlimit(RLIMIT_NOFILE, &limit);
    return MIN(MAX_CONNECTIONS, (limit.rlim_cur - MIN(limit.rlim_cur / 2, SPARE_DESCRIPTORS)) / 2);
}

static gboolean on_drain_timeout(gpointer given_up)
{
    *(gboolean *)given_up = TRUE;
    return G_SOURCE_CONTINUE;
}

static gboolean on_interruption(int signals, GIOCondition condition, gpointer given_up)
{
    (void)signals, (void)condition;
    return on_drain_timeout(given_up);
}

void aj_broker_link_finish(AjBrokerLink *link, gboolean interrupted)
{
    if (count_connections(link) == 0)
        return;

    gboolean given_up = FALSE;
    aj_autofd int interruptions = aj_process_open_interruptions();
    guint watch = g_unix_fd_add(interruptions, G_IO_IN, on_interruption, &given_up);
    guint timer =
        g_timeout_add(interrupted ? INTERRUPTED_DRAIN_MS : DRAIN_MS, on_drain_timeout, &given_up);

    aj_channel_send(link->channel, &(AjBrokerMessage){ .kind = AJ_BROKER_FINISH }, -1);
    while (!given_up && count_connections(link) > 0)
        g_main_context_iteration(NULL, TRUE);
    g_source_remove(watch);
    g_source_remove(timer);

    if (count_connections(link) > 0 && !interrupted)
        aj_summary_add_warning(link->egress->decider->summary,
                               "a server had not taken all that the command sent, and was cut off");
}

AjBrokerLink *aj_broker_link_new(AjEgress *egress, const char *program,
                                 const AjBrokerEvents *events, gpointer data)
{
    AjBrokerLink *link = g_new(AjBrokerLink, 1);

    *link = (AjBrokerLink){
        .egress = egress,
        .program = program,
        .events = events,
        .data = data,
        .proxies = find_proxies(),
        .dns_socket = -1,
        .resolved = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    return link;
}

void aj_broker_link_free(AjBrokerLink *link)
{
    stop_broker(link);
    g_clear_handle_id(&link->dns_watch, g_source_remove);
    aj_fd_clear(&link->dns_socket);
    g_hash_table_unref(link->resolved);
    g_strfreev(link->proxies);
    g_free(link);
}

void aj_broker_link_take_dns_socket(AjBrokerLink *link, int socket)
{
    link->dns_socket = socket;
    watch_dns(link);
}

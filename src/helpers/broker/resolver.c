#include "helpers/broker/resolver.h"

#include <netdb.h>

enum {
    MAX_THREADS = 32,
    TIMEOUT_MS = 1000,
};

typedef struct {
    guint32 id;
    AjResolved done;
} Waiter;

typedef struct {
    char *key;
    const char *name;
    AjLookupKind kind;
    GArray *waiters;
    gboolean is_overdue;
    guint timer;
    AjBrokerMessage result; /* only the thread touches it until deliver() runs */
} Lookup;

static GHashTable *under_way;

static void notify_waiters(Lookup *lookup, const AjBrokerMessage *result)
{
    g_autoptr(GArray) waiters = lookup->waiters;

    lookup->waiters = g_array_new(FALSE, FALSE, sizeof(Waiter));
    for (guint i = 0; i < waiters->len; i++) {
        AjBrokerMessage own = *result;

        own.id = g_array_index(waiters, Waiter, i).id;
        g_array_index(waiters, Waiter, i).done(&own);
    }
}

static gboolean give_up(gpointer data)
{
    Lookup *lookup = data;

    lookup->timer = 0;
    lookup->is_overdue = TRUE;
    notify_waiters(lookup, &(AjBrokerMessage){ 0 });
    return G_SOURCE_REMOVE;
}

/*
 * The timeout starts when a thread takes the lookup. If it started earlier, the jail could make a
 * lookup time out by queuing others before it.
 */
static gboolean start_timeout(gpointer lookup)
{
    ((Lookup *)lookup)->timer = g_timeout_add(TIMEOUT_MS, give_up, lookup);
    return G_SOURCE_REMOVE;
}

static gboolean deliver(gpointer data)
{
    g_autofree Lookup *lookup = data;

    g_hash_table_remove(under_way, lookup->key);
    g_clear_handle_id(&lookup->timer, g_source_remove);
    notify_waiters(lookup, &lookup->result);
    g_array_unref(lookup->waiters);
    g_free(lookup->key);
    return G_SOURCE_REMOVE;
}

static void look_up(gpointer data, gpointer unused)
{
    static const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
    Lookup *lookup = data;
    AjBrokerMessage *result = &lookup->result;
    struct addrinfo *found = NULL;

    if (lookup->kind == AJ_LOOKUP_WITH_TIMEOUT)
        g_idle_add_full(G_PRIORITY_DEFAULT, start_timeout, lookup, NULL);

    int failure = getaddrinfo(lookup->name, NULL, &hints, &found);

    (void)unused;
    for (const struct addrinfo *each = failure == 0 ? found : NULL; each != NULL;
         each = each->ai_next) {
        AjEndpoint endpoint;

        if (result->address_count < AJ_BROKER_MAX_ADDRESSES &&
            aj_endpoint_from_sockaddr(each->ai_addr, each->ai_addrlen, &endpoint))
            result->addresses[result->address_count++] = endpoint.address;
    }

    if (failure == 0)
        freeaddrinfo(found);
    else
        g_strlcpy(result->text, gai_strerror(failure), sizeof result->text);
    /* Not the idle priority, which a busy relay would starve. */
    g_idle_add_full(G_PRIORITY_DEFAULT, deliver, lookup, NULL);
}

void aj_resolver_look_up(guint32 id, const char *name, AjLookupKind kind, AjResolved done)
{
    static GThreadPool *pools[2];
    GThreadPool **pool = &pools[kind == AJ_LOOKUP_OF_PROXY];
    g_autofree char *key = g_strdup_printf("%d%s", kind, name);
    Waiter waiter = { id, done };

    if (under_way == NULL)
        under_way = g_hash_table_new(g_str_hash, g_str_equal);
    if (*pool == NULL)
        *pool = g_thread_pool_new(look_up, NULL, MAX_THREADS, FALSE, NULL);

    Lookup *lookup = g_hash_table_lookup(under_way, key);
    if (lookup == NULL) {
        lookup = g_new(Lookup, 1);
        *lookup =
            (Lookup){ key, key + 1, kind, .waiters = g_array_new(FALSE, FALSE, sizeof(Waiter)) };
        g_hash_table_insert(under_way, g_steal_pointer(&key), lookup);
        g_thread_pool_push(*pool, lookup, NULL);
    }
    g_array_append_val(lookup->waiters, waiter);
    if (lookup->is_overdue && lookup->timer == 0)
        lookup->timer = g_timeout_add(0, give_up, lookup);
}

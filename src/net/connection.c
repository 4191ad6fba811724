#include "net/connection.h"

#include "common/socket.h"

AjConnection *aj_connection_new(const AjDial *dial)
{
    AjConnection connection = { .dial = *dial,
                                .addresses = g_array_new(FALSE, FALSE, sizeof(AjAddress)),
                                .client = -1 };

    return g_rc_box_dup(sizeof connection, &connection);
}

static void connection_clear(gpointer data)
{
    AjConnection *connection = data;

    aj_pending_cancel(&connection->pending);
    if (connection->client >= 0)
        aj_socket_reset(&connection->client);
    g_free(connection->name);
    g_free(connection->site);
    g_free(connection->subject);
    g_free(connection->cure);
    g_array_unref(connection->addresses);
}

void aj_connection_unref(AjConnection *connection)
{
    g_rc_box_release_full(connection, connection_clear);
}

AjAction aj_connection_to_action(const AjConnection *connection, const char *reason)
{
    return (AjAction){ AJ_SECTION_NETWORK,       connection->rule, connection->subject,
                       connection->dial.program, .reason = reason, .cure = connection->cure };
}

void aj_connection_table_init(AjConnectionTable *table)
{
    *table = (AjConnectionTable){
        .by_id = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)aj_connection_unref),
    };
}

void aj_connection_table_clear(AjConnectionTable *table)
{
    g_hash_table_unref(table->by_id);
}

void aj_connection_table_enter(AjConnectionTable *table, AjConnection *connection, AjStage stage)
{
    if (connection->stages == 0) {
        /* After a wrap, a shared id would get one host's requests judged by another's rules. */
        do
            connection->id = ++table->last_id;
        while (g_hash_table_contains(table->by_id, GUINT_TO_POINTER(connection->id)));
        g_hash_table_insert(table->by_id, GUINT_TO_POINTER(connection->id),
                            g_rc_box_acquire(connection));
    }
    connection->stages |= 1U << stage;
    table->count[stage]++;
}

void aj_connection_table_leave(AjConnectionTable *table, AjConnection *connection, AjStage stage)
{
    if (!(connection->stages & 1U << stage))
        return;
    table->count[stage]--;
    connection->stages &= ~(1U << stage);
    if (connection->stages == 0)
        g_hash_table_remove(table->by_id, GUINT_TO_POINTER(connection->id));
}

void aj_connection_table_leave_all(AjConnectionTable *table, AjStage stage)
{
    g_autoptr(GPtrArray) all = aj_connection_table_list(table);

    for (guint i = 0; i < all->len; i++)
        aj_connection_table_leave(table, all->pdata[i], stage);
}

GPtrArray *aj_connection_table_list(const AjConnectionTable *table)
{
    GPtrArray *all = g_ptr_array_new_with_free_func((GDestroyNotify)aj_connection_unref);
    GHashTableIter each;
    gpointer connection;

    g_hash_table_iter_init(&each, table->by_id);
    while (g_hash_table_iter_next(&each, NULL, &connection))
        g_ptr_array_add(all, g_rc_box_acquire(connection));
    return all;
}

AjConnection *aj_connection_table_find(const AjConnectionTable *table, guint32 id, AjStage stage)
{
    AjConnection *connection = g_hash_table_lookup(table->by_id, GUINT_TO_POINTER(id));

    return connection != NULL && (connection->stages & 1U << stage) ? connection : NULL;
}

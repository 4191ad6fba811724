#include "helpers/broker/dns_records.h"

#include <resolv.h>

/* A reply is reused, so that the jail cannot spell out a message by repeating its questions. */
enum {
    REUSE_SECONDS = 60,
    REUSE_FAILURE_SECONDS = 5,
    MAX_THREADS = 8,
};

typedef struct {
    char *name;
    guint16 type;
    AjRecordsFound found;
    GArray *waiting; /* of ids; while there are any, only the thread touches `reply` */
    GByteArray *reply;
    gint64 expires;
} Question;

static void answer(const Question *question, guint32 id)
{
    question->found(id, (AjBytes){ question->reply->data, question->reply->len, FALSE });
}

static gboolean deliver(gpointer data)
{
    Question *question = data;
    gint64 seconds = question->reply->len > 0 ? REUSE_SECONDS : REUSE_FAILURE_SECONDS;

    question->expires = g_get_monotonic_time() + seconds * G_USEC_PER_SEC;
    for (guint i = 0; i < question->waiting->len; i++)
        answer(question, g_array_index(question->waiting, guint32, i));
    g_array_set_size(question->waiting, 0);
    return G_SOURCE_REMOVE;
}

/* The query is made afresh, so the jail's id, flags, letter case and options stay here. */
static void ask_server(gpointer data, gpointer unused)
{
    Question *question = data;
    guint8 query[NS_PACKETSZ];
    g_autofree guint8 *reply = g_malloc(NS_MAXMSG);
    int length = res_mkquery(ns_o_query, question->name, ns_c_in, question->type, NULL, 0, NULL,
                             query, sizeof query);

    (void)unused;
    if (length > 0)
        length = res_send(query, length, reply, NS_MAXMSG);
    g_byte_array_set_size(question->reply, 0);
    g_byte_array_append(question->reply, reply, CLAMP(length, 0, NS_MAXMSG));
    g_idle_add_full(G_PRIORITY_DEFAULT, deliver, question, NULL);
}

void aj_dns_records_look_up(guint32 id, const char *name, guint16 type, AjRecordsFound found)
{
    static GThreadPool *pool;
    static GHashTable *questions; /* The rules bound their number, so none is ever removed. */
    g_autofree char *key = g_strdup_printf("%u %s", type, name);

    if (pool == NULL) {
        pool = g_thread_pool_new(ask_server, NULL, MAX_THREADS, FALSE, NULL);
        questions = g_hash_table_new(g_str_hash, g_str_equal);
    }

    Question *question = g_hash_table_lookup(questions, key);
    if (question == NULL) {
        question = g_new(Question, 1);
        *question =
            (Question){ g_strdup(name),     type, found, g_array_new(FALSE, FALSE, sizeof id),
                        g_byte_array_new(), 0 };
        g_hash_table_insert(questions, g_steal_pointer(&key), question);
    }

    if (g_get_monotonic_time() < question->expires)
        answer(question, id);
    else if (g_array_append_val(question->waiting, id)->len == 1)
        g_thread_pool_push(pool, question, NULL);
}

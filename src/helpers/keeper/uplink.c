#include "helpers/keeper/uplink.h"

#include "protocol/helper.h"

static GMutex lock;
static GHashTable *waiting; /* request number → the GAsyncQueue for its verdict */
static guint32 last_request;

void aj_uplink_tell(AjKeeperKind kind, guint32 id, const char *text)
{
    AjKeeperMessage message = { .kind = kind, .id = id };

    g_strlcpy(message.text, text != NULL ? text : "", sizeof message.text);
    aj_helper_reply(&message, sizeof message);
}

char *aj_uplink_judge(guint32 id, const char *method, const char *path)
{
    AjKeeperMessage message = { .kind = AJ_KEEPER_REQUEST, .id = id };
    g_autoptr(GAsyncQueue) queue = g_async_queue_new();

    if (g_strlcpy(message.method, method, sizeof message.method) >= sizeof message.method ||
        g_strlcpy(message.text, path, sizeof message.text) >= sizeof message.text)
        return g_strdup("the request's method or path is too long to be judged");

    g_mutex_lock(&lock);
    if (waiting == NULL)
        waiting = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_async_queue_unref);
    message.request = ++last_request;
    g_hash_table_insert(waiting, GUINT_TO_POINTER(message.request), g_async_queue_ref(queue));
    g_mutex_unlock(&lock);
    aj_helper_reply(&message, sizeof message);

    g_autofree char *refusal = g_async_queue_pop(queue);
    return *refusal == '\0' ? NULL : g_steal_pointer(&refusal);
}

void aj_uplink_deliver(const AjKeeperMessage *verdict)
{
    gpointer request = GUINT_TO_POINTER(verdict->request);

    g_mutex_lock(&lock);
    GAsyncQueue *queue = waiting == NULL ? NULL : g_hash_table_lookup(waiting, request);
    if (queue != NULL) {
        g_async_queue_push(queue, g_strdup(verdict->text));
        g_hash_table_remove(waiting, request);
    }
    g_mutex_unlock(&lock);
}

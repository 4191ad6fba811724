#include "helpers/keeper/uplink.h"

#include <sys/eventfd.h>

#include "protocol/helper.h"

static GMutex lock;
static GHashTable *waiting; /* request number → AjInquiry */
static guint32 last_request;

void aj_uplink_tell(AjKeeperKind kind, guint32 id, const char *text)
{
    AjKeeperMessage message = { .kind = kind, .id = id };

    g_strlcpy(message.text, text != NULL ? text : "", sizeof message.text);
    aj_helper_reply(&message, sizeof message);
}

void aj_uplink_deliver(const AjKeeperMessage *verdict)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    gpointer number = GUINT_TO_POINTER(verdict->request);
    const AjInquiry *inquiry = waiting == NULL ? NULL : g_hash_table_lookup(waiting, number);

    if (inquiry == NULL)
        return;
    g_hash_table_remove(waiting, number);
    g_async_queue_push(inquiry->verdicts, g_memdup2(verdict, sizeof *verdict));
    if (inquiry->wake >= 0)
        eventfd_write(inquiry->wake, 1);
}

void aj_inquiry_send(AjInquiry *inquiry, AjKeeperMessage *message)
{
    g_mutex_lock(&lock);
    if (waiting == NULL)
        waiting = g_hash_table_new(NULL, NULL);
    if (inquiry->verdicts == NULL)
        inquiry->verdicts = g_async_queue_new_full(g_free);
    /* After a wrap, a shared number would give one request another's verdict. */
    do
        message->request = inquiry->number = ++last_request;
    while (g_hash_table_contains(waiting, GUINT_TO_POINTER(inquiry->number)));
    g_hash_table_insert(waiting, GUINT_TO_POINTER(inquiry->number), inquiry);
    g_mutex_unlock(&lock);
    aj_helper_reply(message, sizeof *message);
}

AjKeeperMessage *aj_inquiry_receive(AjInquiry *inquiry, gboolean blocks)
{
    return (blocks ? g_async_queue_pop : g_async_queue_try_pop)(inquiry->verdicts);
}

void aj_inquiry_clear(AjInquiry *inquiry)
{
    gpointer number = GUINT_TO_POINTER(inquiry->number);

    if (inquiry->verdicts == NULL)
        return;
    g_mutex_lock(&lock);
    if (g_hash_table_lookup(waiting, number) == inquiry)
        g_hash_table_remove(waiting, number);
    g_mutex_unlock(&lock);
    g_clear_pointer(&inquiry->verdicts, g_async_queue_unref);
}

#include "host/inotify.h"

#include "common/fd.h"

struct AjInotify {
    AjInotifyHandler handler;
    gpointer data;
    GHashTable *events; /* by watch descriptor */
};

static int instance = -1;
static guint source;
static GSList *users;

static guint32 wanted_events(const AjInotify *inotify, int number)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(inotify->events, GINT_TO_POINTER(number)));
}

gboolean aj_inotify_deliver(void)
{
    _Alignas(struct inotify_event) char events[16384];
    gssize length = read(instance, events, sizeof events);

    for (gssize offset = 0; offset < length;) {
        const struct inotify_event *event = (const void *)(events + offset);

        for (GSList *each = users; each != NULL; each = each->next) {
            AjInotify *inotify = each->data;
            guint32 wanted = wanted_events(inotify, event->wd) | IN_Q_OVERFLOW;

            if (event->mask & IN_IGNORED)
                g_hash_table_remove(inotify->events, GINT_TO_POINTER(event->wd));
            if (event->mask & wanted)
                inotify->handler(event, inotify->data);
        }
        offset += (gssize)(sizeof *event + event->len);
    }
    return length > 0;
}

static gboolean on_events(int fd, GIOCondition condition, gpointer unused)
{
    (void)fd, (void)condition, (void)unused;
    aj_inotify_deliver();
    return G_SOURCE_CONTINUE;
}

AjInotify *aj_inotify_new(AjInotifyHandler handler, gpointer data)
{
    AjInotify *inotify = g_new(AjInotify, 1);

    *inotify = (AjInotify){ handler, data, g_hash_table_new(NULL, NULL) };
    users = g_slist_prepend(users, inotify);
    if (instance < 0 && (instance = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) >= 0)
        source = g_unix_fd_add(instance, G_IO_IN, on_events, NULL);
    return inotify;
}

void aj_inotify_free(AjInotify *inotify)
{
    users = g_slist_remove(users, inotify);
    g_hash_table_unref(inotify->events);
    g_free(inotify);
    if (users != NULL)
        return;
    g_clear_handle_id(&source, g_source_remove);
    aj_fd_clear(&instance);
}

int aj_inotify_add(AjInotify *inotify, const char *path, guint32 events)
{
    int number = inotify_add_watch(instance, path, events | IN_MASK_ADD);

    if (number >= 0)
        g_hash_table_insert(inotify->events, GINT_TO_POINTER(number),
                            GUINT_TO_POINTER(wanted_events(inotify, number) |
                                             (events & IN_ALL_EVENTS) | IN_IGNORED));
    return number;
}

void aj_inotify_remove(AjInotify *inotify, int number)
{
    for (GSList *each = users; each != NULL; each = each->next) {
        if (each->data != inotify && wanted_events(each->data, number) != 0) {
            g_hash_table_remove(inotify->events, GINT_TO_POINTER(number));
            return;
        }
    }
    inotify_rm_watch(instance, number);
}

#include "guard/directory_watch.h"

#include <glib-unix.h>
#include <sys/inotify.h>

#include "common/fd.h"

enum {
    /* More than the kernel queues, and an end to a writer outside that will not stop. */
    MAX_DRAINED_BLOCKS = 512,
};

struct AjDirectoryWatch {
    int fd;
    guint source;
    AjEntryAppeared appeared;
    gpointer data;
    GHashTable *labels; /* by the number of the watch */
    guint64 most_labels;
};

static gboolean deliver(AjDirectoryWatch *watch)
{
    _Alignas(struct inotify_event) char events[16384];
    gssize length = read(watch->fd, events, sizeof events);

    for (gssize offset = 0; offset < length;) {
        const struct inotify_event *event = (const void *)(events + offset);
        g_autofree char *label =
            g_strdup(g_hash_table_lookup(watch->labels, GINT_TO_POINTER(event->wd)));

        if (event->mask & IN_IGNORED)
            g_hash_table_remove(watch->labels, GINT_TO_POINTER(event->wd));
        else if (event->len > 0 || (event->mask & IN_Q_OVERFLOW))
            watch->appeared(label, event->len > 0 ? event->name : NULL,
                            (event->mask & IN_ISDIR) != 0, watch->data);
        offset += (gssize)(sizeof *event + event->len);
    }
    return length > 0;
}

static gboolean on_events(int fd, GIOCondition condition, gpointer watch)
{
    (void)fd, (void)condition;
    deliver(watch);
    return G_SOURCE_CONTINUE;
}

AjDirectoryWatch *aj_directory_watch_new(AjEntryAppeared appeared, gpointer data)
{
    AjDirectoryWatch *watch = g_new(AjDirectoryWatch, 1);
    g_autofree char *limit = NULL;

    g_file_get_contents("/proc/sys/fs/inotify/max_user_watches", &limit, NULL, NULL);
    *watch = (AjDirectoryWatch){
        .fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK),
        .appeared = appeared,
        .data = data,
        .labels = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .most_labels = g_ascii_strtoull(limit != NULL ? limit : "8192", NULL, 10) / 4,
    };
    if (watch->fd >= 0)
        watch->source = g_unix_fd_add(watch->fd, G_IO_IN, on_events, watch);
    return watch;
}

void aj_directory_watch_free(AjDirectoryWatch *watch)
{
    g_clear_handle_id(&watch->source, g_source_remove);
    aj_fd_clear(&watch->fd);
    g_hash_table_unref(watch->labels);
    g_free(watch);
}

gboolean aj_directory_watch_add(AjDirectoryWatch *watch, int directory, const char *label,
                                gboolean with_writes)
{
    g_autofree char *path = aj_fd_path(directory);
    guint events = IN_CREATE | IN_MOVED_TO | (with_writes ? IN_CLOSE_WRITE : 0);

    if (label != NULL && g_hash_table_size(watch->labels) >= watch->most_labels)
        return FALSE;

    int number = inotify_add_watch(watch->fd, path, events | IN_MASK_ADD | IN_ONLYDIR);
    if (number >= 0 && label != NULL)
        g_hash_table_replace(watch->labels, GINT_TO_POINTER(number), g_strdup(label));
    return number >= 0;
}

void aj_directory_watch_drain(AjDirectoryWatch *watch)
{
    for (int i = 0; i < MAX_DRAINED_BLOCKS && deliver(watch); i++)
        continue;
}

#include "guard/directory_watch.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/tree.h"
#include "host/inotify.h"

enum {
    /* More than the kernel queues. The bound is for a writer outside that never stops. */
    MAX_DRAINED_BLOCKS = 512,
    POLL_MS = 250,
    ALL_WRITES = IN_CLOSE_WRITE | IN_ATTRIB | IN_DELETE | IN_MOVED_FROM,
};

struct AjDirectoryWatch {
    AjInotify *inotify;
    guint poll_timer;
    AjWatchHandlers handlers;
    GHashTable *paths; /* by watch descriptor */
    guint64 max_paths;
};

static void on_event(const struct inotify_event *event, gpointer data)
{
    AjDirectoryWatch *watch = data;
    g_autofree char *path = g_strdup(g_hash_table_lookup(watch->paths, GINT_TO_POINTER(event->wd)));

    if (event->mask & IN_IGNORED)
        g_hash_table_remove(watch->paths, GINT_TO_POINTER(event->wd));
    else if (event->mask & IN_OPEN)
        watch->handlers.opened(watch->handlers.data);
    else if (event->len > 0 || (event->mask & IN_Q_OVERFLOW))
        watch->handlers.changed(path, event->len > 0 ? event->name : NULL,
                                (event->mask & IN_ISDIR) != 0, watch->handlers.data);
}

AjDirectoryWatch *aj_directory_watch_new(AjWatchHandlers handlers)
{
    AjDirectoryWatch *watch = g_new(AjDirectoryWatch, 1);
    g_autofree char *limit = NULL;

    g_file_get_contents("/proc/sys/fs/inotify/max_user_watches", &limit, NULL, NULL);
    *watch = (AjDirectoryWatch){
        .inotify = aj_inotify_new(on_event, watch),
        .handlers = handlers,
        .paths = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .max_paths = g_ascii_strtoull(limit != NULL ? limit : "8192", NULL, 10) / 4,
    };
    return watch;
}

void aj_directory_watch_free(AjDirectoryWatch *watch)
{
    g_clear_handle_id(&watch->poll_timer, g_source_remove);
    aj_inotify_free(watch->inotify);
    g_hash_table_unref(watch->paths);
    g_free(watch);
}

static int add_watch(const AjDirectoryWatch *watch, int directory, guint more_events)
{
    g_autofree char *path = aj_fd_path(directory);
    guint events = IN_CREATE | IN_MOVED_TO | more_events;

    return aj_inotify_add(watch->inotify, path, events | IN_ONLYDIR);
}

static void require(AjDirectoryWatch *watch, int directory, guint more_events)
{
    if (add_watch(watch, directory, more_events) < 0 && watch->poll_timer == 0)
        watch->poll_timer = g_timeout_add(POLL_MS, watch->handlers.poll, watch->handlers.data);
}

void aj_directory_watch_require(AjDirectoryWatch *watch, int directory, gboolean with_writes)
{
    require(watch, directory, with_writes ? IN_CLOSE_WRITE : 0);
}

void aj_directory_watch_require_removals(AjDirectoryWatch *watch, int directory)
{
    require(watch, directory, IN_DELETE | IN_MOVED_FROM);
}

void aj_directory_watch_require_all(AjDirectoryWatch *watch, int directory)
{
    require(watch, directory, ALL_WRITES);
}

gboolean aj_directory_watch_try(AjDirectoryWatch *watch, int directory, const char *path,
                                gboolean with_writes)
{
    int number = g_hash_table_size(watch->paths) < watch->max_paths
                     ? add_watch(watch, directory, with_writes ? ALL_WRITES : 0)
                     : -1;

    if (number >= 0)
        g_hash_table_replace(watch->paths, GINT_TO_POINTER(number), g_strdup(path));
    return number >= 0;
}

int aj_directory_watch_opens(AjDirectoryWatch *watch, const char *path)
{
    aj_autofd int fd = aj_tree_open(AT_FDCWD, path, O_PATH);
    g_autofree char *opened = aj_fd_path(fd);
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode)
               ? aj_inotify_add(watch->inotify, opened, IN_OPEN)
               : -1;
}

void aj_directory_watch_remove(AjDirectoryWatch *watch, int number)
{
    aj_inotify_remove(watch->inotify, number);
}

void aj_directory_watch_drain(AjDirectoryWatch *watch)
{
    (void)watch;
    for (int i = 0; i < MAX_DRAINED_BLOCKS && aj_inotify_deliver(); i++)
        continue;
}

#include "guard/sleep.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/text.h"
#include "common/tree.h"

enum {
    MAX_THREADS = 1000,
    MAX_BYTES = 65536,
};

static GString *read_thread_file(const char *tasks, const char *thread, const char *name)
{
    g_autofree char *path = g_build_filename(tasks, thread, name, NULL);
    aj_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? NULL : aj_fd_read_all(fd, MAX_BYTES);
}

/*
 * A thread's state reads "sleeping" a little before it leaves the CPU, and perhaps it never does.
 * Only one that has left it has a wchan. Init's may be unreadable, and init plays no tricks.
 */
static gboolean is_asleep(const char *tasks, const char *thread, gboolean is_init)
{
    g_autoptr(GString) place = read_thread_file(tasks, thread, "wchan");

    if (place != NULL && place->len > 1)
        return TRUE;

    g_autoptr(GString) line = read_thread_file(tasks, thread, "stat");
    const char *name_end = line == NULL ? NULL : strrchr(line->str, ')');

    return name_end != NULL &&
           (g_str_has_prefix(name_end, ") Z") || (is_init && g_str_has_prefix(name_end, ") S")));
}

/* A thread that comes and goes between two samples is started by one that is in both. */
static gboolean add_process(GString *sample, const char *pid, gboolean is_init, guint *count)
{
    g_autofree char *tasks = g_strdup_printf("/proc/%s/task", pid);
    g_autoptr(GDir) listing = g_dir_open(tasks, 0, NULL);

    for (const char *thread; listing != NULL && (thread = g_dir_read_name(listing)) != NULL;) {
        g_autoptr(GString) runs = read_thread_file(tasks, thread, "schedstat");

        /* Without CONFIG_SCHED_INFO the numbers are 0. */
        if (++*count > MAX_THREADS || runs == NULL || g_str_has_prefix(runs->str, "0 ") ||
            !is_asleep(tasks, thread, is_init))
            return FALSE;
        g_string_append_printf(sample, "%s %s", thread, runs->str);

        g_autoptr(GString) text = read_thread_file(tasks, thread, "children");
        g_auto(GStrv) children = text == NULL ? NULL : g_strsplit(g_strstrip(text->str), " ", -1);

        if (children == NULL)
            return FALSE;
        for (char **child = children; *child != NULL; child++)
            if (!add_process(sample, *child, FALSE, count))
                return FALSE;
    }
    return listing != NULL;
}

GString *aj_sleep_sample(pid_t init)
{
    g_autoptr(GString) sample = g_string_new(NULL);
    g_autofree char *pid = g_strdup_printf("%d", init);

    return add_process(sample, pid, TRUE, &(guint){ 0 }) ? g_steal_pointer(&sample) : NULL;
}

/* A process that has not run has not written. Returns nanoseconds, or -1. */
static gint64 count_time_run(int proc, const char *pid)
{
    g_autofree char *path = g_build_filename(pid, "task", NULL);
    aj_autofd int tasks = aj_tree_open(proc, path, O_PATH);
    g_autoptr(GPtrArray) threads = aj_tree_list(tasks);
    gint64 total = 0;

    for (guint i = 0; threads != NULL && i < threads->len; i++) {
        g_autofree char *name = g_build_filename(threads->pdata[i], "schedstat", NULL);
        g_autoptr(GString) text = aj_tree_read(tasks, name, MAX_BYTES);

        if (text == NULL)
            return -1;
        total += g_ascii_strtoll(text->str, NULL, 10);
    }
    return threads == NULL || threads->len == 0 ? -1 : total;
}

/* The kernel adds a process's count to its parent's when that reaps it. */
gint64 aj_count_bytes_written(int proc)
{
    g_autoptr(GPtrArray) names = aj_tree_list(proc);
    gint64 total = 0;

    for (guint i = 0; names != NULL && i < names->len; i++) {
        const char *pid = names->pdata[i];

        if (!g_ascii_isdigit(*pid) || strcmp(pid, "1") == 0)
            continue;

        g_autofree char *path = g_build_filename(pid, "io", NULL);
        g_autoptr(GString) text = aj_tree_read(proc, path, MAX_BYTES);
        /* The count of a zombie, or of a process that is not dumpable, cannot be read. */
        gint64 bytes = text != NULL ? aj_text_number_after_key(text->str, "wchar:")
                                    : count_time_run(proc, pid);

        if (bytes < 0)
            return -1;
        total += bytes;
    }
    return names == NULL ? -1 : total;
}

#include "common/freezer.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/tree.h"

enum {
    /* Processes that keep waking each other are not chased for ever. */
    MAX_PASSES = 8,
    HALT_US = 100000,
};

/* As ps(1) has it. One that is gone counts as a zombie. */
static char read_state(int proc, pid_t pid)
{
    g_autofree char *path = g_strdup_printf("%d/stat", pid);
    g_autoptr(GString) status = aj_tree_read(proc, path, 4096);
    const char *name_end = status == NULL ? NULL : strrchr(status->str, ')');

    return name_end == NULL ? 'Z' : name_end[2];
}

/* The supervisor knows the jail's processes by other numbers, so it cannot use kill(). */
static void send_signal(int proc, pid_t pid, int signal)
{
    g_autofree char *name = g_strdup_printf("%d", pid);
    aj_autofd int process = aj_tree_open(proc, name, O_RDONLY | O_DIRECTORY);

    syscall(SYS_pidfd_send_signal, process, signal, NULL, 0);
}

static int compare_pids(gconstpointer a, gconstpointer b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

static GArray *list_running(int proc, pid_t spared, GHashTable *seen)
{
    g_autoptr(GPtrArray) names = aj_tree_list(proc);
    GArray *running = g_array_new(FALSE, FALSE, sizeof(pid_t));

    for (guint i = 0; names != NULL && i < names->len; i++) {
        pid_t pid = (pid_t)strtol(names->pdata[i], NULL, 10);

        if (pid > 0 && pid != spared && g_hash_table_add(seen, GINT_TO_POINTER(pid)) &&
            read_state(proc, pid) != 'T')
            g_array_append_val(running, pid);
    }
    g_array_sort(running, compare_pids);
    return running;
}

void aj_freezer_stop_all(int proc, pid_t spared, GArray *frozen)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

    /* Parents stop first and continue last, so that no shell sees its job stop. */
    for (int pass = 0; pass < MAX_PASSES; pass++) {
        g_autoptr(GArray) running = list_running(proc, spared, seen);

        if (running->len == 0)
            return;
        for (guint i = 0; i < running->len; i++)
            send_signal(proc, g_array_index(running, pid_t, i), SIGSTOP);
        g_array_append_vals(frozen, running->data, running->len);
    }
}

void aj_freezer_await(int proc, const GArray *frozen)
{
    gint64 deadline = g_get_monotonic_time() + HALT_US;

    for (guint i = 0; i < frozen->len; i++)
        while (strchr("RS", read_state(proc, g_array_index(frozen, pid_t, i))) != NULL &&
               g_get_monotonic_time() < deadline)
            g_usleep(100);
}

void aj_freezer_continue(int proc, GArray *frozen)
{
    for (guint i = frozen->len; i > 0; i--)
        send_signal(proc, g_array_index(frozen, pid_t, i - 1), SIGCONT);
    g_array_set_size(frozen, 0);
}

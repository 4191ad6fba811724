#include "host/processes.h"

#include <unistd.h>

#include "common/text.h"
#include "common/tree.h"
#include "protocol/helper.h"

enum {
    STAT_MINOR_FAULTS = 10,
    STAT_FIRST_TIME = 14,
    STAT_LAST_TIME = 17,
    FEW_FAULTS = 256,
    MAX_ATTEMPTS = 8,
    /* The counts in a process's status are only approximate. */
    FEW_BYTES = 4 * 1024 * 1024,
};

static GString *read_proc_file(int proc, pid_t pid, const char *file)
{
    g_autofree char *path = g_strdup_printf("%d/%s", pid, file);

    return aj_tree_read(proc, path, G_MAXUINT16);
}

static gint64 sum_kibibytes(const GString *text, const char *const *keys)
{
    gint64 sum = 0;

    for (; *keys != NULL; keys++)
        sum += aj_text_number_after_key(text->str, *keys);
    return sum * 1024;
}

/* The sum of some fields of a process's stat, numbered as in proc(5). */
static gint64 sum_stat(int proc, pid_t pid, guint first, guint last)
{
    g_autoptr(GString) line = read_proc_file(proc, pid, "stat");
    const char *name_end = line == NULL ? NULL : strrchr(line->str, ')');
    g_auto(GStrv) fields = g_strsplit(name_end == NULL ? "" : name_end, " ", -1);
    gint64 sum = 0;

    for (guint i = first - 2; i <= last - 2 && i < g_strv_length(fields); i++)
        sum += g_ascii_strtoll(fields[i], NULL, 10);
    return sum;
}

static gboolean read_status(int proc, AjProcess *process)
{
    g_autoptr(GString) status = read_proc_file(proc, process->pid, "status");
    const char *name = status == NULL ? NULL : aj_text_after_key(status->str, "Name:\t");
    const char *ids = status == NULL ? NULL : aj_text_after_key(status->str, "NSpid:");

    if (name == NULL || ids == NULL)
        return FALSE;

    g_strlcpy(process->name, name, MIN(strcspn(name, "\n") + 1, sizeof process->name));
    process->parent = aj_text_number_after_key(status->str, "PPid:");
    process->is_init = g_str_has_prefix(ids + strcspn(ids, "\n") - 2, "\t1");
    process->tasks = aj_text_number_after_key(status->str, "Threads:");
    process->memory =
        sum_kibibytes(status, (const char *const[]){ "RssAnon:", "RssShmem:", "VmSwap:", NULL });
    process->shared_memory = aj_text_number_after_key(status->str, "RssShmem:") * 1024;
    process->resident = aj_text_number_after_key(status->str, "VmRSS:") * 1024;
    return TRUE;
}

static int compare_sizes(gconstpointer a, gconstpointer b)
{
    gint64 difference = ((const AjProcess *)b)->memory - ((const AjProcess *)a)->memory;

    return (difference > 0) - (difference < 0);
}

GArray *aj_processes_list(int proc)
{
    g_autoptr(GPtrArray) names = aj_tree_list(proc);
    GArray *processes = g_array_new(FALSE, FALSE, sizeof(AjProcess));

    for (guint i = 0; names != NULL && i < names->len; i++) {
        AjProcess process = { .pid = (pid_t)strtol(names->pdata[i], NULL, 10) };

        if (process.pid > 1 && read_status(proc, &process))
            g_array_append_val(processes, process);
    }
    g_array_sort(processes, compare_sizes);
    return processes;
}

/* Between vfork() and exec, a child reports its parent's memory as all its own. */
static gboolean borrows_memory(int proc, const AjProcess *child, gint64 share)
{
    AjProcess parent = { .pid = child->parent };

    return share > child->memory / 4 * 3 &&
           sum_stat(proc, child->pid, STAT_MINOR_FAULTS, STAT_MINOR_FAULTS) < FEW_FAULTS &&
           read_status(proc, &parent) && ABS(parent.memory - child->memory) < child->memory / 8;
}

/* On Linux 6.1, smaps_rollup skips a mapping whenever it yields to the process's own mmap(). */
static gboolean rollup_is_incomplete(const GString *rollup, const AjProcess *before,
                                     const AjProcess *after)
{
    gint64 seen = aj_text_number_after_key(rollup->str, "Rss:") * 1024;

    return MIN(before->resident, after->resident) - seen > MAX(before->memory / 4, FEW_BYTES);
}

/* FALSE if the read should be retried. Until one succeeds, shared pages count in full. */
static gboolean try_read_pss(int proc, AjProcess *process)
{
    g_autoptr(GString) rollup = read_proc_file(proc, process->pid, "smaps_rollup");
    AjProcess now = { .pid = process->pid };

    if (rollup == NULL && errno != ESRCH && errno != ENOENT)
        return TRUE;

    gint64 share =
        rollup == NULL
            ? 0
            : sum_kibibytes(rollup,
                            (const char *const[]){ "Pss_Anon:", "Pss_Shmem:", "SwapPss:", NULL });
    gboolean counts =
        rollup != NULL && !borrows_memory(proc, process, share) && read_status(proc, &now);

    if (counts && rollup_is_incomplete(rollup, process, &now))
        return FALSE;

    /* If the process has called exec meanwhile, the PSS that we read may be its parent's. */
    process->memory = counts ? MIN(share, now.memory) : 0;
    process->shared_memory =
        counts ? aj_text_number_after_key(rollup->str, "Pss_Shmem:") * 1024 : 0;
    return TRUE;
}

void aj_processes_read_pss(int proc, GArray *processes)
{
    for (guint i = 0; i < processes->len; i++)
        for (guint attempts = 0; attempts < MAX_ATTEMPTS; attempts++)
            if (try_read_pss(proc, &g_array_index(processes, AjProcess, i)))
                break;
    g_array_sort(processes, compare_sizes);
}

AjProcess aj_processes_total(const GArray *processes)
{
    AjProcess total = { 0 };

    for (guint i = 0; i < processes->len; i++) {
        total.tasks += g_array_index(processes, AjProcess, i).tasks;
        total.memory += g_array_index(processes, AjProcess, i).memory;
        total.shared_memory += g_array_index(processes, AjProcess, i).shared_memory;
    }
    return total;
}

GArray *aj_processes_of_jail(const GArray *all, pid_t supervisor)
{
    g_autoptr(GHashTable) ancestors = g_hash_table_new(NULL, NULL);
    GArray *members = g_array_new(FALSE, FALSE, sizeof(AjProcess));

    for (gboolean grew = TRUE; grew;) {
        grew = FALSE;
        for (guint i = 0; i < all->len; i++) {
            const AjProcess *process = &g_array_index(all, AjProcess, i);
            gboolean is_init = (process->is_init || strcmp(process->name, AJ_INIT_NAME) == 0) &&
                               process->parent == supervisor;

            if ((!is_init && !g_hash_table_contains(ancestors, GINT_TO_POINTER(process->parent))) ||
                !g_hash_table_add(ancestors, GINT_TO_POINTER(process->pid)))
                continue;
            grew = TRUE;
            if (!is_init)
                g_array_append_val(members, *process);
        }
    }
    return members;
}

gint64 aj_processes_cpu_milliseconds(int proc, const GArray *processes)
{
    gint64 ticks = 0;

    for (guint i = 0; i < processes->len; i++)
        ticks += sum_stat(proc, g_array_index(processes, AjProcess, i).pid, STAT_FIRST_TIME,
                          STAT_LAST_TIME);
    return ticks * 1000 / sysconf(_SC_CLK_TCK);
}

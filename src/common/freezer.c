#include "common/freezer.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/fd.h"

enum {
    /* Processes that keep forking are not chased for ever. */
    MAX_PASSES = 8,
    HALT_US = 100000,
    /* The kernel's PID_MAX_LIMIT. */
    PID_LIMIT = 4 * 1024 * 1024,
};

/* `learn` sends openat() to the supervisor, which is suspended just when init needs this. */
static int open_in(int proc, const char *path)
{
    struct open_how how = { .flags = O_RDONLY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };

    return syscall(SYS_openat2, proc, path, &how, sizeof how);
}

static int open_about(int proc, pid_t pid, const char *file)
{
    char path[32];

    snprintf(path, sizeof path, "%d/%s", pid, file);
    return open_in(proc, path);
}

/* The state's letter, as ps(1) shows it. A process that is gone counts as a zombie. */
static char read_state(int proc, pid_t pid)
{
    aj_autofd int fd = open_about(proc, pid, "stat");
    char status[256] = "";
    const char *name_end = read(fd, status, sizeof status - 3) > 0 ? strrchr(status, ')') : NULL;

    return name_end == NULL ? 'Z' : name_end[2];
}

/* The supervisor knows the jail's processes by other numbers, so it cannot use kill(). */
static gboolean send_signal(int proc, pid_t pid, int signal)
{
    aj_autofd int process = open_about(proc, pid, ".");

    return syscall(SYS_pidfd_send_signal, process, signal, NULL, 0) == 0;
}

static gboolean stop(int proc, pid_t pid, AjFrozen *frozen)
{
    pid_t *pids = reallocarray(frozen->pids, frozen->count + 1, sizeof pid);

    if (pids == NULL)
        abort(); /* The caller relies on the jail being stopped. */
    frozen->pids = pids;
    if (read_state(proc, pid) == 'T')
        return FALSE;
    if (send_signal(proc, pid, SIGSTOP))
        pids[frozen->count++] = pid;
    return TRUE;
}

/* Returns whether it found a running process that is not in the bitmap `seen`. */
static gboolean stop_unseen(int proc, guint8 *seen, AjFrozen *frozen)
{
    aj_autofd int directory = open_in(proc, ".");
    struct dirent64 entries[32];
    gboolean found = FALSE;

    for (gssize size; (size = getdents64(directory, entries, sizeof entries)) > 0;) {
        for (gssize at = 0; at < size;) {
            const struct dirent64 *entry = (void *)((char *)entries + at);
            long pid = strtol(entry->d_name, NULL, 10);

            at += entry->d_reclen;
            if (pid <= 0 || pid >= PID_LIMIT || (seen[pid / 8] & 1 << pid % 8))
                continue;
            seen[pid / 8] |= 1 << pid % 8;
            found |= stop(proc, (pid_t)pid, frozen);
        }
    }
    return found;
}

void aj_freezer_stop_all(int proc, pid_t spared, AjFrozen *frozen)
{
    guint8 *seen = calloc(PID_LIMIT / 8, 1);

    if (seen == NULL)
        abort();
    seen[spared / 8] |= 1 << spared % 8;
    /* /proc lists by pid, so parents stop first and continue last: no shell sees its job stop. */
    for (int pass = 0; pass < MAX_PASSES && stop_unseen(proc, seen, frozen); pass++)
        continue;
    free(seen);
}

void aj_freezer_await(int proc, const AjFrozen *frozen)
{
    gint64 deadline = g_get_monotonic_time() + HALT_US;

    for (gsize i = 0; i < frozen->count; i++)
        while (strchr("RS", read_state(proc, frozen->pids[i])) != NULL &&
               g_get_monotonic_time() < deadline)
            g_usleep(100);
}

void aj_freezer_continue(int proc, AjFrozen *frozen)
{
    for (gsize i = frozen->count; i > 0; i--)
        send_signal(proc, frozen->pids[i - 1], SIGCONT);
    aj_frozen_clear(frozen);
}

void aj_frozen_clear(AjFrozen *frozen)
{
    free(frozen->pids);
    *frozen = (AjFrozen){ 0 };
}

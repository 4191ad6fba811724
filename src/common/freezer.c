#include "common/freezer.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/fd.h"

enum {
    /* Processes that keep forking are not chased for ever. */
    MAX_PASSES = 8,
    MAX_ANCESTORS = 64,
    /* A wait for processes to halt is a number of short pauses. */
    PAUSE_NS = 50000,
    FEW_PAUSES = 16,
    MANY_PAUSES = 10000,
    /* The kernel's PID_MAX_LIMIT. */
    PID_LIMIT = 4 * 1024 * 1024,
};

typedef enum {
    UNSEEN,
    SEEN,
    SIGNALLED,
} Progress;

typedef struct {
    int proc;
    AjFrozen *frozen;
    guint8 *progress; /* a Progress for each pid */
    int pauses_left;
    gboolean insists; /* with no pause left, a child is stopped although its parent still runs */
} Freezer;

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
static char read_state(int proc, pid_t pid, pid_t *parent)
{
    aj_autofd int fd = open_about(proc, pid, "stat");
    char status[256] = "";
    const char *name_end = read(fd, status, sizeof status - 4) > 0 ? strrchr(status, ')') : NULL;

    if (parent != NULL)
        *parent = name_end == NULL ? 0 : (pid_t)strtol(name_end + 3, NULL, 10);
    return name_end == NULL ? 'Z' : name_end[2];
}

/* The supervisor knows the jail's processes by other numbers, so it cannot use kill(). */
static gboolean send_signal(int proc, pid_t pid, int signal)
{
    aj_autofd int process = open_about(proc, pid, ".");

    return syscall(SYS_pidfd_send_signal, process, signal, NULL, 0) == 0;
}

static gboolean await_halt(int proc, pid_t pid, int *pauses_left)
{
    for (; strchr("RS", read_state(proc, pid, NULL)) != NULL; (*pauses_left)--) {
        if (*pauses_left == 0)
            return FALSE;
        ppoll(NULL, 0, &(struct timespec){ .tv_nsec = PAUSE_NS }, NULL);
    }
    return TRUE;
}

/*
 * A shell that waits for its job learns that it has stopped, even with a SIGSTOP of its own
 * pending. So a parent must have halted before its child gets the signal, and continues after it.
 * Returns whether the process was running.
 */
static gboolean stop(Freezer *freezer, pid_t pid, int depth)
{
    AjFrozen *frozen = freezer->frozen;
    pid_t parent;

    if (pid <= 0 || pid >= PID_LIMIT || freezer->progress[pid] != UNSEEN)
        return FALSE;
    freezer->progress[pid] = SEEN;
    if (read_state(freezer->proc, pid, &parent) == 'T')
        return FALSE;

    if (depth < MAX_ANCESTORS)
        stop(freezer, parent, depth + 1);
    if (freezer->progress[parent % PID_LIMIT] == SIGNALLED)
        await_halt(freezer->proc, parent, &freezer->pauses_left);
    if (freezer->pauses_left == 0 && !freezer->insists)
        return FALSE;

    frozen->pids = reallocarray(frozen->pids, frozen->count + 1, sizeof pid);
    if (frozen->pids == NULL)
        abort(); /* The caller relies on the jail being stopped. */
    if (send_signal(freezer->proc, pid, SIGSTOP)) {
        frozen->pids[frozen->count++] = pid;
        freezer->progress[pid] = SIGNALLED;
    }
    return TRUE;
}

/* Returns whether it found a running process that it had not seen. */
static gboolean stop_unseen(Freezer *freezer)
{
    aj_autofd int directory = open_in(freezer->proc, ".");
    struct dirent64 entries[32];
    gboolean found = FALSE;

    for (gssize size; (size = getdents64(directory, entries, sizeof entries)) > 0;) {
        for (gssize at = 0; at < size;) {
            const struct dirent64 *entry = (void *)((char *)entries + at);

            at += entry->d_reclen;
            found |= stop(freezer, (pid_t)strtol(entry->d_name, NULL, 10), 0);
        }
    }
    return found;
}

static void stop_everyone(Freezer freezer, pid_t spared)
{
    freezer.progress = calloc(PID_LIMIT, 1);
    if (freezer.progress == NULL)
        abort();
    freezer.progress[spared] = SEEN;
    for (gsize i = 0; i < freezer.frozen->count; i++)
        freezer.progress[freezer.frozen->pids[i]] = SIGNALLED;
    for (int pass = 0; pass < MAX_PASSES && stop_unseen(&freezer); pass++)
        continue;
    free(freezer.progress);
}

void aj_freezer_stop_all(int proc, pid_t spared, AjFrozen *frozen)
{
    stop_everyone((Freezer){ proc, frozen, NULL, MANY_PAUSES, TRUE }, spared);
}

void aj_freezer_stop_promptly(int proc, AjFrozen *frozen)
{
    stop_everyone((Freezer){ proc, frozen, NULL, FEW_PAUSES, FALSE }, 0);
}

void aj_freezer_await(int proc, const AjFrozen *frozen)
{
    int pauses_left = MANY_PAUSES;

    for (gsize i = 0; i < frozen->count; i++)
        await_halt(proc, frozen->pids[i], &pauses_left);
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

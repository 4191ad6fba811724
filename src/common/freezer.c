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
    pid_t session;    /* the only one that is stopped, or 0 for all */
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

typedef struct {
    char state; /* the letter that ps(1) shows */
    pid_t parent;
    pid_t session;
} Status;

/* A process that is gone counts as a zombie. */
static Status read_status(int proc, pid_t pid)
{
    aj_autofd int fd = open_about(proc, pid, "stat");
    char text[256] = "";
    char *field = read(fd, text, sizeof text - 4) > 0 ? strrchr(text, ')') : NULL;

    if (field == NULL)
        return (Status){ .state = 'Z' };

    Status status = { .state = field[2] };
    status.parent = (pid_t)strtol(field + 3, &field, 10);
    strtol(field, &field, 10); /* the process group */
    status.session = (pid_t)strtol(field, NULL, 10);
    return status;
}

/* Calls `visit` for each entry of /proc, and returns whether it ever returned TRUE. */
static gboolean visit_all(int proc, gboolean (*visit)(pid_t pid, gpointer data), gpointer data)
{
    aj_autofd int directory = open_in(proc, ".");
    struct dirent64 entries[32];
    gboolean found = FALSE;

    for (gssize size; (size = getdents64(directory, entries, sizeof entries)) > 0;) {
        for (gssize at = 0; at < size;) {
            const struct dirent64 *entry = (void *)((char *)entries + at);

            at += entry->d_reclen;
            found |= visit((pid_t)strtol(entry->d_name, NULL, 10), data);
        }
    }
    return found;
}

/* The supervisor knows the jail's processes by other numbers, so it cannot use kill(). */
static gboolean send_signal(int proc, pid_t pid, int signal)
{
    aj_autofd int process = open_about(proc, pid, ".");

    return syscall(SYS_pidfd_send_signal, process, signal, NULL, 0) == 0;
}

static gboolean await_halt(int proc, pid_t pid, int *pauses_left)
{
    for (; strchr("RS", read_status(proc, pid).state) != NULL; (*pauses_left)--) {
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

    if (pid <= 0 || pid >= PID_LIMIT || freezer->progress[pid] != UNSEEN)
        return FALSE;
    freezer->progress[pid] = SEEN;

    Status status = read_status(freezer->proc, pid);
    pid_t parent = status.parent;
    if (status.state == 'T' || (freezer->session != 0 && status.session != freezer->session))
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

static gboolean stop_unseen(pid_t pid, gpointer freezer)
{
    return stop(freezer, pid, 0);
}

static void stop_everyone(Freezer freezer, pid_t spared)
{
    freezer.progress = calloc(PID_LIMIT, 1);
    if (freezer.progress == NULL)
        abort();
    freezer.progress[spared] = SEEN;
    for (gsize i = 0; i < freezer.frozen->count; i++)
        freezer.progress[freezer.frozen->pids[i]] = SIGNALLED;
    for (int pass = 0; pass < MAX_PASSES && visit_all(freezer.proc, stop_unseen, &freezer); pass++)
        continue;
    free(freezer.progress);
}

void aj_freezer_stop_all(int proc, pid_t spared, AjFrozen *frozen)
{
    stop_everyone((Freezer){ proc, frozen, NULL, MANY_PAUSES, TRUE, 0 }, spared);
}

void aj_freezer_stop_session(int proc, pid_t leader, AjFrozen *frozen)
{
    stop_everyone((Freezer){ proc, frozen, NULL, MANY_PAUSES, TRUE, leader }, leader);
}

typedef struct {
    int proc;
    pid_t leader;
    int signal;
} Sender;

static gboolean signal_member(pid_t pid, gpointer data)
{
    const Sender *sender = data;
    Status status = read_status(sender->proc, pid);

    /* A zombie may have threads that still run, so it gets the signal too. */
    return pid != sender->leader && status.session == sender->leader &&
           send_signal(sender->proc, pid, sender->signal) && status.state != 'Z';
}

gboolean aj_freezer_signal_session(int proc, pid_t leader, int signal)
{
    return visit_all(proc, signal_member, &(Sender){ proc, leader, signal });
}

void aj_freezer_stop_promptly(int proc, AjFrozen *frozen)
{
    stop_everyone((Freezer){ proc, frozen, NULL, FEW_PAUSES, FALSE, 0 }, 0);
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

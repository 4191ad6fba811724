#include "guard/head_leases.h"

#include <fcntl.h>
#include <glib-unix.h>
#include <sys/signalfd.h>

#include "common/fd.h"
#include "common/text.h"
#include "common/tree.h"

enum {
    /* A lease cannot be taken while the file is open, so the jail's git gets this long. */
    RETRY_MS = 10,
    MAX_TRIES = 100,
    MAX_LEASES = 256,
};

typedef struct {
    char *git_directory;
    int fd; /* -1 while there is no lease */
    ino_t inode;
    guint tries;
} Lease;

struct AjHeadLeases {
    pid_t jail;
    AjDisarmFunc disarm;
    gpointer data;
    GPtrArray *all;
    int signals; /* opened for the first lease */
    guint signal_source;
    guint timer;
};

/* A fork may share the descriptor, so closing it is not enough. */
static void release(Lease *lease)
{
    if (lease->fd >= 0)
        fcntl(lease->fd, F_SETLEASE, F_UNLCK);
    aj_fd_clear(&lease->fd);
}

static void lease_free(gpointer data)
{
    Lease *lease = data;

    release(lease);
    g_free(lease->git_directory);
    g_free(lease);
}

static void disarm(AjHeadLeases *leases, Lease *lease)
{
    if (!leases->disarm(lease->git_directory, leases->data))
        g_ptr_array_remove(leases->all, lease);
}

static gboolean on_retry(gpointer data);
static gboolean on_signal(int fd, GIOCondition condition, gpointer data);

static gboolean listen_for_breaks(AjHeadLeases *leases)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGIO);
    if (leases->signals < 0 && sigprocmask(SIG_BLOCK, &set, NULL) == 0)
        leases->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (leases->signals >= 0 && leases->signal_source == 0)
        leases->signal_source = g_unix_fd_add(leases->signals, G_IO_IN, on_signal, leases);
    return leases->signals >= 0;
}

static void retry_soon(AjHeadLeases *leases)
{
    if (leases->timer == 0)
        leases->timer = g_timeout_add(RETRY_MS, on_retry, leases);
}

/* Returns FALSE if git could use the directory unnoticed from now on. */
static gboolean take(AjHeadLeases *leases, Lease *lease)
{
    g_autofree char *head = g_build_filename(lease->git_directory, "HEAD", NULL);
    struct stat status = aj_tree_look(head);

    if (lease->fd >= 0 && lease->inode == status.st_ino && status.st_nlink == 1)
        return TRUE;
    release(lease);
    if (status.st_nlink > 1 || leases->all->len > MAX_LEASES || !listen_for_breaks(leases))
        return FALSE;
    /* After a rename, the file is still leased under its old path. */
    for (guint i = 0; i < leases->all->len; i++) {
        Lease *other = leases->all->pdata[i];

        if (other->fd >= 0 && other->inode == status.st_ino) {
            release(other);
            retry_soon(leases);
        }
    }

    aj_autofd int fd = aj_tree_open_file(AT_FDCWD, head);
    /* Git cannot use it without a HEAD, and the search reports a new one. */
    if (fd < 0)
        return errno == ENOENT && aj_tree_look(lease->git_directory).st_mode != 0;
    if (fstat(fd, &status) < 0 || fcntl(fd, F_SETLEASE, F_WRLCK) < 0) {
        if (errno != EAGAIN || ++lease->tries >= MAX_TRIES)
            return FALSE;
        retry_soon(leases);
        return TRUE;
    }
    *lease = (Lease){ lease->git_directory, aj_fd_steal(&fd), status.st_ino, 0 };
    return TRUE;
}

static gboolean on_retry(gpointer data)
{
    AjHeadLeases *leases = data;

    leases->timer = 0;
    for (guint i = leases->all->len; i-- > 0;)
        if (!take(leases, leases->all->pdata[i]))
            disarm(leases, leases->all->pdata[i]);
    return G_SOURCE_REMOVE;
}

/* A process that has ended meanwhile opens nothing. */
static gboolean is_outside(const AjHeadLeases *leases, gint64 waiter)
{
    gint64 pid = waiter;

    while (pid > 1 && pid != leases->jail) {
        g_autofree char *path = g_strdup_printf("/proc/%" G_GINT64_FORMAT "/status", pid);
        g_autofree char *status = NULL;
        const char *parent = g_file_get_contents(path, &status, NULL, NULL)
                                 ? aj_text_after_key(status, "PPid:")
                                 : NULL;

        if (parent == NULL && pid == waiter)
            return kill((pid_t)pid, 0) == 0 || errno != ESRCH;
        pid = parent == NULL ? 0 : g_ascii_strtoll(parent, NULL, 10);
    }
    return pid != leases->jail;
}

/*
 * In /proc/locks, a lease's line is followed by one for each process that waits for it:
 *     1: LEASE  BREAKING  READ 100 fe:00:1286163 0 EOF
 *     1: -> LEASE  BREAKER   READ 200 <none>:0 0 EOF
 */
static gboolean only_jail_waits(const AjHeadLeases *leases, const Lease *lease, const char *locks)
{
    g_autofree char *pattern = g_strdup_printf(
        " %d \\w+:\\w+:%" G_GUINT64_FORMAT " .*\n((.*->.*\n)*)", getpid(), (guint64)lease->inode);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    if (locks == NULL || !g_regex_match(regex, locks, 0, &match))
        return FALSE;

    g_autofree char *waiters = g_match_info_fetch(match, 1);
    for (const char *line = waiters; *line != '\0'; line = strchr(line, '\n') + 1) {
        const char *rest = strstr(line, "->");

        if (is_outside(leases, g_ascii_strtoll(rest + strcspn(rest, G_CSET_DIGITS), NULL, 10)))
            return FALSE;
    }
    return TRUE;
}

static gboolean on_signal(int fd, GIOCondition condition, gpointer data)
{
    AjHeadLeases *leases = data;
    g_autoptr(GPtrArray) wanted = g_ptr_array_new();
    g_autofree char *locks = NULL;
    struct signalfd_siginfo signal;

    (void)condition;
    while (read(fd, &signal, sizeof signal) > 0)
        continue;
    for (guint i = 0; i < leases->all->len; i++) {
        Lease *lease = leases->all->pdata[i];

        if (lease->fd >= 0 && fcntl(lease->fd, F_GETLEASE) != F_WRLCK)
            g_ptr_array_add(wanted, lease);
    }
    if (wanted->len > 0)
        g_file_get_contents("/proc/locks", &locks, NULL, NULL);
    for (guint i = 0; i < wanted->len; i++) {
        Lease *lease = wanted->pdata[i];

        if (only_jail_waits(leases, lease, locks) ||
            leases->disarm(lease->git_directory, leases->data))
            release(lease);
        else
            g_ptr_array_remove(leases->all, lease);
    }
    retry_soon(leases);
    return G_SOURCE_CONTINUE;
}

static Lease *find(const AjHeadLeases *leases, const char *git_directory)
{
    for (guint i = 0; i < leases->all->len; i++)
        if (strcmp(((Lease *)leases->all->pdata[i])->git_directory, git_directory) == 0)
            return leases->all->pdata[i];
    return NULL;
}

gboolean aj_head_leases_contain(const AjHeadLeases *leases, const char *git_directory)
{
    return find(leases, git_directory) != NULL;
}

void aj_head_leases_add(AjHeadLeases *leases, const char *git_directory)
{
    Lease *lease = find(leases, git_directory);

    if (lease == NULL) {
        lease = g_memdup2(&(Lease){ g_strdup(git_directory), -1, 0, 0 }, sizeof *lease);
        g_ptr_array_add(leases->all, lease);
    }
    if (!take(leases, lease))
        disarm(leases, lease);
    /* One of its worktrees may be without a lease, and must then disarm it. */
    retry_soon(leases);
}

AjHeadLeases *aj_head_leases_new(pid_t jail, AjDisarmFunc disarm_func, gpointer data)
{
    AjHeadLeases *leases = g_new(AjHeadLeases, 1);

    *leases = (AjHeadLeases){ jail, disarm_func, data, g_ptr_array_new_with_free_func(lease_free),
                              .signals = -1 };
    return leases;
}

void aj_head_leases_disarm_all(AjHeadLeases *leases)
{
    for (guint i = leases->all->len; i-- > 0;)
        disarm(leases, leases->all->pdata[i]);
}

void aj_head_leases_free(AjHeadLeases *leases)
{
    aj_head_leases_disarm_all(leases);
    g_ptr_array_unref(leases->all);
    g_clear_handle_id(&leases->timer, g_source_remove);
    g_clear_handle_id(&leases->signal_source, g_source_remove);
    aj_fd_clear(&leases->signals);
    g_free(leases);
}

#include "jail/caller.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"

#ifndef PIDFD_THREAD
#define PIDFD_THREAD O_EXCL
#endif

gboolean aj_caller_read(pid_t thread, guint64 address, void *buffer, gsize length)
{
    struct iovec ours = { buffer, length };
    struct iovec theirs = { (void *)(guintptr)address, length };

    errno = EFAULT; /* for a short read */
    return process_vm_readv(thread, &ours, 1, &theirs, 1, 0) == (gssize)length;
}

char *aj_caller_read_string(pid_t thread, guint64 address)
{
    enum {
        BLOCK = 256 /* This divides every page size, so no read crosses into an unmapped page. */
    };
    char text[PATH_MAX + BLOCK + 1];
    gsize length = 0;

    do {
        gsize step = BLOCK - (address + length) % BLOCK;

        if (!aj_caller_read(thread, address + length, text + length, step))
            return NULL;
        length += step;
    } while (length < PATH_MAX && memchr(text, 0, length) == NULL);
    return g_strndup(text, strnlen(text, length));
}

static void read_proc(pid_t thread, const char *file, char *text, gsize size)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", thread, file);
    aj_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
    gssize length = fd < 0 ? 0 : read(fd, text, size - 1);

    text[MAX(length, 0)] = '\0';
}

int aj_caller_open(pid_t thread)
{
    int pidfd = syscall(SYS_pidfd_open, thread, PIDFD_THREAD);
    char status[512];

    if (pidfd >= 0 || errno != EINVAL)
        return pidfd;

    /* Before Linux 6.9 only a process has a pidfd, and its threads have none. */
    read_proc(thread, "status", status, sizeof status);

    return syscall(SYS_pidfd_open, (pid_t)aj_text_number_after_key(status, "Tgid:"), 0);
}

int aj_caller_take_fd(pid_t thread, int fd)
{
    aj_autofd int pidfd = aj_caller_open(thread);

    return pidfd < 0 ? -1 : syscall(SYS_pidfd_getfd, pidfd, fd, 0);
}

pid_t aj_caller_parent(pid_t thread)
{
    char status[512];

    read_proc(thread, "status", status, sizeof status);
    return (pid_t)aj_text_number_after_key(status, "PPid:");
}

void aj_caller_name(pid_t thread, char *name, gsize size)
{
    char command[512];

    read_proc(thread, "cmdline", command, sizeof command);
    /* A program that rewrites its title may put arguments, and so secrets, after a space. */
    command[strcspn(command, " ")] = '\0';

    const char *slash = strrchr(command, '/');
    g_autofree char *escaped = aj_text_escape_short(slash == NULL ? command : slash + 1, 32);
    g_strlcpy(name, escaped, size);
}

void aj_caller_name_afterwards(pid_t process, pid_t thread, const char *thread_name, char *name,
                               gsize size)
{
    g_autofree char *file = g_strdup_printf("task/%d/comm", thread);
    g_autofree char *expected = g_strconcat(thread_name, "\n", NULL);
    g_autofree char *escaped = aj_text_escape(thread_name);
    char present[32];

    /* The thread may be gone, or we may be in a PID namespace where its number is another's. */
    aj_caller_name(process, name, size);
    read_proc(process, file, present, sizeof present);
    if (*name == '\0' || strcmp(present, expected) != 0)
        g_strlcpy(name, escaped, size);
}

gboolean aj_caller_check(GError **error)
{
    g_autofree char *yama = NULL;
    char byte = 0;

    if (g_file_get_contents("/proc/sys/kernel/yama/ptrace_scope", &yama, NULL, NULL) &&
        *yama == '3')
        return aj_fail(error,
                       "kernel.yama.ptrace_scope is 3, which keeps the allowlist and command rules "
                       "from seeing what a process asks for; boot with 2 or less");

    aj_autofd int copy = aj_caller_take_fd(getpid(), STDERR_FILENO);
    if (copy >= 0 && aj_caller_read(getpid(), (guint64)&byte, &byte, 1))
        return TRUE;
    aj_fail_errno(error, "the allowlist and command rules cannot look into processes");
    aj_error_add_cure(error, "allow pidfd_getfd and process_vm_readv here");
    return FALSE;
}

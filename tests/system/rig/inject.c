/*
 * Makes one system call of one process fail, or kills the process as it enters that call. strace
 * would do so in every process, and the supervisor's fault would hide init's.
 *
 *     inject fail|kill GENERATION CALL NTH COMMAND...
 *
 * Generation 0 is the command, 1 its first child, and so on. Helpers are started with vfork, and
 * "helper" names the first. The status is the command's, as a shell gives it. "injected" on
 * standard error tells that the call was reached.
 */
#include <err.h>
#include <errno.h>
#include <seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CALL_STOP = SIGTRAP | 0x80,
};

static pid_t command;
static int status;

/* Resumes the process until its next system call or fork. Returns false once it has ended. */
static bool advance(pid_t pid, enum __ptrace_request how)
{
    for (long pending = 0;; pending = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status)) {
        ptrace(how, pid, 0, pending);
        if (waitpid(pid, &status, __WALL) < 0 || !WIFSTOPPED(status))
            return false;
        if (WSTOPSIG(status) == CALL_STOP || status >> 16 != 0)
            return true;
    }
}

static pid_t move_to_child(pid_t parent, long kind)
{
    unsigned long child;

    ptrace(PTRACE_SETOPTIONS, parent, 0, kind);
    if (!advance(parent, PTRACE_CONT))
        errx(1, "no child was started");
    ptrace(PTRACE_GETEVENTMSG, parent, 0, &child);
    ptrace(PTRACE_DETACH, parent, 0, 0);
    waitpid((pid_t)child, NULL, __WALL);
    return (pid_t)child;
}

static bool reach(pid_t pid, int call, int nth)
{
    struct __ptrace_syscall_info info;

    ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_TRACESYSGOOD);
    while (advance(pid, PTRACE_SYSCALL))
        if (ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof info, &info) > 0 &&
            info.op == PTRACE_SYSCALL_INFO_ENTRY && (int)info.entry.nr == call && --nth == 0)
            return true;
    return false;
}

/* Replaces the call by getpid(), which every filter allows, and its result by EIO. */
static void fail(pid_t pid)
{
    struct user_regs_struct registers;

    ptrace(PTRACE_GETREGS, pid, 0, &registers);
    registers.orig_rax = SCMP_SYS(getpid);
    ptrace(PTRACE_SETREGS, pid, 0, &registers);
    advance(pid, PTRACE_SYSCALL);
    ptrace(PTRACE_GETREGS, pid, 0, &registers);
    registers.rax = -EIO;
    ptrace(PTRACE_SETREGS, pid, 0, &registers);
    ptrace(PTRACE_DETACH, pid, 0, 0);
}

int main(int argc, char **argv)
{
    if (argc < 6)
        errx(1, "too few arguments");

    command = fork();
    if (command == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(argv[5], argv + 5);
        err(1, "%s", argv[5]);
    }
    waitpid(command, NULL, 0);

    bool is_helper = strcmp(argv[2], "helper") == 0;
    pid_t target = is_helper ? move_to_child(command, PTRACE_O_TRACEVFORK) : command;
    for (int generation = atoi(argv[2]); generation > 0; generation--)
        target = move_to_child(target, PTRACE_O_TRACEFORK);

    if (reach(target, seccomp_syscall_resolve_name(argv[3]), atoi(argv[4]))) {
        fputs("injected\n", stderr);
        if (strcmp(argv[1], "fail") == 0) {
            fail(target);
        } else {
            kill(target, SIGKILL);
            waitpid(target, &status, __WALL);
        }
    }
    waitpid(command, &status, 0); /* If it has been reaped, its status is there already. */
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

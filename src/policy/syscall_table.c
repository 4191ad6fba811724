#include "policy/syscall_table.h"

#include <errno.h>

const AjSyscallGroup aj_syscall_groups[] = {
    { "@core", 0, TRUE, "no program, nor the jail's own init, runs without these",
      "arch_prctl brk clock_gettime clone close close_range dup dup2 dup3 execve exit exit_group "
      "fcntl fstat futex getdents64 getpid getrandom gettid ioctl kill madvise mmap mprotect "
      "mremap munmap newfstatat openat pidfd_send_signal poll ppoll prctl prlimit64 read recvmsg "
      "restart_syscall "
      "rseq "
      "rt_sigaction rt_sigprocmask rt_sigreturn seccomp sendmsg set_robust_list set_tid_address "
      "setpgid signalfd4 wait4 write" },
    { "@files", 0, FALSE, "Landlock and the mounts decide which files",
      "access cachestat chdir chmod chown copy_file_range creat faccessat faccessat2 fadvise64 "
      "fallocate fchdir fchmod fchmodat fchmodat2 fchown fchownat fdatasync fgetxattr file_getattr "
      "file_setattr flistxattr flock fremovexattr fsetxattr fstatfs fsync ftruncate futimesat "
      "getcwd getdents getxattr getxattrat lchown lgetxattr link linkat listmount listxattr "
      "listxattrat llistxattr lremovexattr lseek lsetxattr lstat mkdir mkdirat mknod mknodat "
      "name_to_handle_at open openat2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 readahead "
      "readlink readlinkat readv removexattr removexattrat rename renameat renameat2 rmdir "
      "sendfile setxattr setxattrat splice stat statfs statmount statx symlink symlinkat sync "
      "sync_file_range syncfs tee truncate umask unlink unlinkat utime utimensat utimes writev" },
    { "@events", 0, FALSE, "waiting for descriptors that the process already has",
      "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
      "inotify_add_watch inotify_init inotify_init1 inotify_rm_watch pselect6 select" },
    { "@aio", 0, FALSE, "databases need it, and it reaches only open files",
      "io_cancel io_destroy io_getevents io_pgetevents io_setup io_submit" },
    { "@memory", 0, FALSE, "the process's own memory",
      "get_mempolicy map_shadow_stack mbind membarrier memfd_create mincore mlock mlock2 mlockall "
      "mseal msync munlock munlockall pkey_alloc pkey_free pkey_mprotect remap_file_pages "
      "set_mempolicy set_mempolicy_home_node" },
    { "@process", 0, FALSE, "the PID namespace decides which processes",
      "capget execveat fork futex_requeue futex_wait futex_waitv futex_wake get_robust_list "
      "get_thread_area getcpu getegid geteuid getgid getgroups getpgid getpgrp getppid getpriority "
      "getresgid getresuid getrlimit getrusage getsid getuid ioprio_get ioprio_set personality "
      "pidfd_open process_mrelease sched_get_priority_max sched_get_priority_min "
      "sched_getaffinity sched_getattr sched_getparam sched_getscheduler sched_rr_get_interval "
      "sched_setaffinity sched_setattr sched_setparam sched_setscheduler sched_yield "
      "set_thread_area setpriority setrlimit setsid sysinfo times uname vfork waitid" },
    { "@identity", 0, FALSE, "with one id and no capability they change nothing",
      "capset setfsgid setfsuid setgid setgroups setregid setresgid setresuid setreuid setuid" },
    { "@sandbox", 0, FALSE, "a program may confine itself further",
      "landlock_add_rule landlock_create_ruleset landlock_restrict_self" },
    { "@signals", 0, FALSE, "the PID namespace decides which processes",
      "alarm pause rt_sigpending rt_sigqueueinfo rt_sigsuspend rt_sigtimedwait "
      "rt_tgsigqueueinfo sigaltstack signalfd tgkill tkill" },
    { "@time", 0, FALSE, "reading clocks and sleeping",
      "clock_getres clock_nanosleep getitimer gettimeofday nanosleep setitimer time timer_create "
      "timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create timerfd_gettime "
      "timerfd_settime" },
    { "@ipc", 0, FALSE, "the IPC namespace keeps them inside",
      "mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv "
      "msgsnd pipe pipe2 semctl semget semop semtimedop shmat shmctl shmdt shmget" },
    { "@network", 0, FALSE, "the gate and the network namespace decide where to",
      "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg "
      "sendmmsg sendto setsockopt shutdown socket socketpair" },

    { "@debug", EPERM, FALSE, "they read and steer other processes in the jail",
      "kcmp perf_event_open pidfd_getfd process_madvise process_vm_readv process_vm_writev "
      "ptrace" },
    { "@namespaces", EPERM, FALSE, "a user namespace opens much of the kernel to attack",
      "chroot setns unshare" },
    { "@keyring", EPERM, FALSE, "keyrings hold the user's secrets", "add_key keyctl request_key" },
    { "@io-uring", ENOSYS, FALSE, "what a ring does, no filter sees",
      "io_uring_enter io_uring_register io_uring_setup" },
    { "@exotic", ENOSYS, FALSE, "seldom needed, and favourites of kernel exploits",
      "memfd_secret migrate_pages modify_ldt move_pages userfaultfd vmsplice" },
    { "@mount", EPERM, TRUE, "the jail's mounts are a wall",
      "fsconfig fsmount fsopen fspick mount mount_setattr move_mount open_by_handle_at open_tree "
      "open_tree_attr pivot_root umount2" },
    { "@system", EPERM, TRUE, "they act on the whole machine",
      "acct adjtimex bpf clock_adjtime clock_settime delete_module fanotify_init fanotify_mark "
      "finit_module init_module ioperm iopl kexec_file_load kexec_load quotactl quotactl_fd reboot "
      "setdomainname sethostname settimeofday swapoff swapon syslog vhangup" },
    { "@unfilterable", ENOSYS, TRUE, "no filter can read its flags, and libc falls back to clone",
      "clone3" },
    { 0 },
};

/* Ordinary programs try these, and do without. */
static const char probed_calls[] = "adjtimex clock_adjtime kcmp process_madvise";

static gboolean holds_word(const char *words, const char *word)
{
    for (gsize length; *words != '\0'; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        if (strncmp(words, word, length) == 0 && word[length] == '\0')
            return TRUE;
    }
    return FALSE;
}

const AjSyscallGroup *aj_syscall_group_find(const char *subject)
{
    for (const AjSyscallGroup *group = aj_syscall_groups; group->name != NULL; group++)
        if (strcmp(group->name, subject) == 0 || holds_word(group->calls, subject))
            return group;
    return NULL;
}

gboolean aj_syscall_is_probed(const char *call)
{
    return holds_word(probed_calls, call);
}

GStrv aj_syscall_subjects(void)
{
    g_autoptr(GStrvBuilder) subjects = g_strv_builder_new();

    for (const AjSyscallGroup *group = aj_syscall_groups; group->name != NULL; group++) {
        g_auto(GStrv) calls = g_strsplit(group->calls, " ", -1);

        g_strv_builder_add(subjects, group->name);
        g_strv_builder_addv(subjects, (const char **)calls);
    }
    return g_strv_builder_end(subjects);
}

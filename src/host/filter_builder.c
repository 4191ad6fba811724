#include "host/filter_builder.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "host/file_calls.h"
#include "host/namespaces.h"
#include "policy/lookup.h"

/* The kernel ignores the high half of an int, so a rule must too. */
/* clang-format off */
#define IS(argument, value) { argument, SCMP_CMP_MASKED_EQ, 0xffffffff, value }
#define HAS(argument, bit) { argument, SCMP_CMP_MASKED_EQ, bit, bit }
/* clang-format on */

enum {
    /* A call that this architecture lacks. It gets no rule. */
    NO_SUCH_CALL = -2,
};

typedef struct {
    scmp_filter_ctx context;
    guint32 architecture;
    AjFilterKind kind;
    int failure; /* the first error, as a negative errno */
} Builder;

/* Calls that the oldest supported libseccomp does not know. All architectures share the numbers. */
static const struct {
    const char *name;
    int number;
} recent_calls[] = {
    { "cachestat", 451 },     { "fchmodat2", 452 },      { "map_shadow_stack", 453 },
    { "futex_wake", 454 },    { "futex_wait", 455 },     { "futex_requeue", 456 },
    { "statmount", 457 },     { "listmount", 458 },      { "mseal", 462 },
    { "setxattrat", 463 },    { "getxattrat", 464 },     { "listxattrat", 465 },
    { "removexattrat", 466 }, { "open_tree_attr", 467 }, { "file_getattr", 468 },
    { "file_setattr", 469 },
};

static const struct {
    const char *call;
    int refusal;
    guint count;
    struct scmp_arg_cmp when[2];
} guards[] = {
    /* Typing into a terminal, and loading line disciplines. */
    { "ioctl", EPERM, 1, { IS(1, TIOCSTI) } },
    { "ioctl", EPERM, 1, { IS(1, TIOCLINUX) } },
    { "ioctl", EPERM, 1, { IS(1, TIOCSETD) } },
    /* If the supervisor's listener were closed, the jail could install one and answer itself. */
    { "seccomp", EPERM, 1, { HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER) } },
    /* TCP Fast Open connects without connect(). Clients fall back on these errors. */
    { "sendto", EOPNOTSUPP, 1, { HAS(3, MSG_FASTOPEN) } },
    { "sendmsg", EOPNOTSUPP, 1, { HAS(2, MSG_FASTOPEN) } },
    { "sendmmsg", EOPNOTSUPP, 1, { HAS(3, MSG_FASTOPEN) } },
    { "setsockopt", ENOPROTOOPT, 2, { IS(1, IPPROTO_TCP), IS(2, TCP_FASTOPEN_CONNECT) } },
    { "socketpair", EAFNOSUPPORT, 1, { { 0, SCMP_CMP_NE, AF_UNIX, 0 } } },
    /* Netlink is allowed only for listing interfaces and routes. */
    { "socket", EPROTONOSUPPORT, 2, { IS(0, AF_NETLINK), { 2, SCMP_CMP_NE, 0, 0 } } },
};

/* What every confined helper may call: memory, time, and I/O on the descriptors that it has. */
static const char common_helper_calls[] =
    "brk clock_gettime close exit exit_group fcntl fstat futex getpid getrandom gettid "
    "gettimeofday lseek madvise mmap mprotect mremap munmap read recvmsg restart_syscall "
    "rt_sigreturn sendmsg write";

/* What each may call besides. */
static const char *const helper_calls[AJ_FILTER_COUNT] = {
    /* Threads, the relay, and what getaddrinfo() does to read its files and ask a resolver. */
    [AJ_FILTER_BROKER] =
        "access bind clock_nanosleep connect epoll_create1 epoll_ctl epoll_pwait epoll_wait "
        "eventfd2 faccessat faccessat2 getegid geteuid getgid getpeername getsockname getsockopt "
        "getuid newfstatat pipe2 poll ppoll pread64 readlink readlinkat recvfrom rseq "
        "rt_sigaction rt_sigprocmask sched_getaffinity sched_getattr sched_yield sendmmsg sendto "
        "set_robust_list setsockopt shutdown splice statx uname writev",
    /* Threads, and TLS on the sockets that it is given. */
    [AJ_FILTER_KEEPER] = ("eventfd2 poll ppoll recvfrom rseq rt_sigaction rt_sigprocmask "
                          "sched_yield set_robust_list setsockopt shutdown writev"),
    /* Reading the files that Landlock allows. */
    [AJ_FILTER_DIFF] =
        "access faccessat faccessat2 ftruncate getdents64 newfstatat pread64 statx sysinfo",
    [AJ_FILTER_PARSE] = "ftruncate pread64",
    /* Reading profiles, and resolving their paths. */
    [AJ_FILTER_PREVIEW] = ("access faccessat faccessat2 getcwd getdents64 newfstatat "
                           "pread64 readlink readlinkat statx sysinfo"),
};

static int find_number(const Builder *builder, const char *call)
{
    int number = seccomp_syscall_resolve_name(call);

    /* libseccomp accepts a raw number only for the architecture that it runs on. */
    for (gsize i = 0; number == __NR_SCMP_ERROR && i < G_N_ELEMENTS(recent_calls); i++)
        if (strcmp(call, recent_calls[i].name) == 0)
            return builder->architecture == seccomp_arch_native() ? recent_calls[i].number
                                                                  : NO_SUCH_CALL;
    if (number != __NR_SCMP_ERROR &&
        seccomp_syscall_resolve_name_arch(builder->architecture, call) < 0)
        return NO_SUCH_CALL;
    return number;
}

static void add(Builder *builder, guint32 action, const char *call, guint count,
                const struct scmp_arg_cmp *when)
{
    int number = find_number(builder, call);
    int result = 0;

    if (number == __NR_SCMP_ERROR)
        result = -EINVAL;
    else if (number != NO_SUCH_CALL)
        result = seccomp_rule_add_array(builder->context, action, number, count, when);
    if (builder->failure == 0)
        builder->failure = result;
}

/* `list` holds names with a space between them. */
static void add_list(Builder *builder, guint32 action, const char *list)
{
    g_auto(GStrv) calls = g_strsplit(list, " ", -1);

    for (char **call = calls; *call != NULL; call++)
        add(builder, action, *call, 0, NULL);
}

int aj_filter_find_refusal(const AjPolicy *policy, const AjSyscallGroup *group, const char *call)
{
    const AjRule *rule = policy == NULL ? NULL : aj_policy_syscall_rule(policy, group, call);

    if (rule == NULL)
        return group->refusal;
    if (rule->verdict == AJ_VERDICT_ALLOW)
        return 0;
    return group->refusal != 0 ? group->refusal : EPERM;
}

gboolean aj_filter_allows(const AjPolicy *policy, const char *call)
{
    const AjSyscallGroup *group = aj_syscall_group_find(call);

    return group != NULL && aj_filter_find_refusal(policy, group, call) == 0;
}

gboolean aj_filter_allows_namespaces(const AjPolicy *policy)
{
    return aj_filter_allows(policy, "unshare");
}

gboolean aj_filter_reports(const AjPolicy *policy, const AjSyscallGroup *group, const char *call)
{
    return aj_filter_find_refusal(policy, group, call) == EPERM && !aj_syscall_is_probed(call);
}

static gboolean is_silent(const Builder *builder)
{
    return builder->kind == AJ_FILTER_SILENT_ALLOWLIST || builder->kind == AJ_FILTER_SILENT_GUARDS;
}

/* The action for a refusal that the user should hear of. */
static guint32 refuse_aloud(const Builder *builder, int refusal)
{
    return is_silent(builder) ? SCMP_ACT_ERRNO(refusal) : SCMP_ACT_NOTIFY;
}

static guint32 choose_action(const Builder *builder, const AjPolicy *policy,
                             const AjSyscallGroup *group, const char *call)
{
    int refusal = aj_filter_find_refusal(policy, group, call);
    gboolean learns =
        builder->kind == AJ_FILTER_LEARNING_ALLOWLIST || builder->kind == AJ_FILTER_LEARNING_GUARDS;

    if (refusal == 0)
        return SCMP_ACT_ALLOW;
    /* Init calls openat2(), and must not wait. The supervisor needs libseccomp to name a call. */
    if (strcmp(call, "openat2") == 0 || seccomp_syscall_resolve_name(call) < 0)
        return SCMP_ACT_ERRNO(refusal);
    return aj_filter_reports(policy, group, call) || (learns && !group->fixed)
               ? refuse_aloud(builder, refusal)
               : SCMP_ACT_ERRNO(refusal);
}

/* Guards get only the calls that go to the supervisor. */
static void add_groups(Builder *builder, const AjPolicy *policy, gboolean is_allowlist)
{
    for (const AjSyscallGroup *group = aj_syscall_groups; group->name != NULL; group++) {
        g_auto(GStrv) calls = g_strsplit(group->calls, " ", -1);

        for (char **call = calls; *call != NULL; call++) {
            guint32 action = choose_action(builder, policy, group, *call);

            if (is_allowlist ? action != SCMP_ACT_ERRNO(ENOSYS) : action == SCMP_ACT_NOTIFY)
                add(builder, action, *call, 0, NULL);
        }
    }
}

/* Refuses socket() for every value of an argument but the bits set in `allowed`. */
static void refuse_others(Builder *builder, int refusal, const struct scmp_arg_cmp *family,
                          guint argument, guint64 allowed)
{
    struct scmp_arg_cmp when[2] = { { argument, SCMP_CMP_GE, g_bit_storage(allowed), 0 } };
    guint count = family == NULL ? 1 : 2;

    if (family != NULL)
        when[1] = *family;
    add(builder, SCMP_ACT_ERRNO(refusal), "socket", count, when);

    for (guint value = 0; value < g_bit_storage(allowed); value++) {
        when[0] = (struct scmp_arg_cmp)IS(argument, value);
        if (!(allowed >> value & 1))
            add(builder, SCMP_ACT_ERRNO(refusal), "socket", count, when);
    }
}

/* Allows only the families that a network namespace confines (not vsock), and only TCP and UDP. */
static void add_socket_guards(Builder *builder)
{
    static const struct scmp_arg_cmp internet[] = { IS(0, AF_INET), IS(0, AF_INET6) };
    static const int other_types[] = { SOCK_RAW, SOCK_RDM, SOCK_SEQPACKET, SOCK_DCCP, SOCK_PACKET };

    refuse_others(builder, EAFNOSUPPORT, NULL, 0,
                  1 << AF_UNIX | 1 << AF_INET | 1 << AF_INET6 | 1 << AF_NETLINK);

    for (gsize i = 0; i < G_N_ELEMENTS(internet); i++) {
        refuse_others(builder, EPROTONOSUPPORT, &internet[i], 2,
                      1 << IPPROTO_IP | 1 << IPPROTO_ICMP | 1 << IPPROTO_TCP | 1 << IPPROTO_UDP);
        /* This one is for ping, which has no other way. */
        add(builder, refuse_aloud(builder, EPROTONOSUPPORT), "socket", 2,
            (struct scmp_arg_cmp[]){ internet[i], IS(2, IPPROTO_ICMP) });
        for (gsize j = 0; j < G_N_ELEMENTS(other_types); j++) {
            struct scmp_arg_cmp when[] = { internet[i],
                                           { 1, SCMP_CMP_MASKED_EQ, 0xf, other_types[j] } };

            add(builder, SCMP_ACT_ERRNO(EPROTONOSUPPORT), "socket", 2, when);
        }
    }
}

static void add_traced(Builder *builder)
{
    for (const AjFileCall *call = aj_file_calls; call->name != NULL; call++)
        add(builder, SCMP_ACT_NOTIFY, call->name, call->empty_flag != 0,
            &(struct scmp_arg_cmp){ call->empty_flag, SCMP_CMP_MASKED_EQ, AT_EMPTY_PATH, 0 });
    add_list(builder, SCMP_ACT_NOTIFY, "bind connect listen");
}

static void add_guards(Builder *builder, const AjPolicy *policy, AjFilterKind kind)
{
    for (gsize i = 0; i < G_N_ELEMENTS(guards); i++)
        add(builder, SCMP_ACT_ERRNO(guards[i].refusal), guards[i].call, guards[i].count,
            guards[i].when);
    add_socket_guards(builder);

    /* A copy of the mounts would miss later masks and revokes, and mount() is refused anyway. */
    guint refused_flags = aj_filter_allows_namespaces(policy) ? CLONE_NEWNS : AJ_NAMESPACES;
    for (guint flag = 1; flag != 0; flag <<= 1)
        if (flag & refused_flags)
            add(builder, refuse_aloud(builder, EPERM), "clone", 1,
                &(struct scmp_arg_cmp)HAS(0, flag));
    if (aj_filter_allows_namespaces(policy))
        add(builder, refuse_aloud(builder, EPERM), "unshare", 1,
            &(struct scmp_arg_cmp)HAS(0, CLONE_NEWNS));

    add_groups(builder, policy, FALSE);
    if (kind == AJ_FILTER_LEARNING_GUARDS)
        add_traced(builder);
    if (kind == AJ_FILTER_GATED_GUARDS || kind == AJ_FILTER_GATED_EXEC_GUARDS)
        add_list(builder, SCMP_ACT_NOTIFY, "connect listen");
    if (kind == AJ_FILTER_EXEC_GUARDS || kind == AJ_FILTER_GATED_EXEC_GUARDS)
        add_list(builder, SCMP_ACT_NOTIFY, "execve execveat");
}

/* Refuses what only namespaces would have confined, since Landlock does not cover it. */
static void add_landlock_only(Builder *builder)
{
    /* listen() binds a socket by itself, unseen by Landlock. */
    static const char shared[] = "listen mq_open mq_unlink msgctl msgget msgrcv msgsnd semctl "
                                 "semget semop semtimedop shmat shmctl shmget";
    static const char *const by_pid[] = { "prlimit64", "sched_setaffinity", "sched_setattr",
                                          "sched_setparam", "sched_setscheduler" };
    static const struct scmp_arg_cmp internet[] = { IS(0, AF_INET), IS(0, AF_INET6) };
    /* The gate connects the jail's socket on the host's network, where these could reroute it. */
    static const int steering[][2] = {
        { SOL_SOCKET, SO_BINDTODEVICE },
        { SOL_SOCKET, SO_BINDTOIFINDEX },
        { IPPROTO_IP, IP_OPTIONS },
        { IPPROTO_IP, IP_UNICAST_IF },
        { IPPROTO_IPV6, IPV6_UNICAST_IF },
        { IPPROTO_IPV6, IPV6_RTHDR },
        { IPPROTO_IPV6, IPV6_2292PKTOPTIONS },
        { IPPROTO_TCP, TCP_ULP },
    };
    const guint32 refusal = SCMP_ACT_ERRNO(EPERM);

    for (gsize i = 0; i < G_N_ELEMENTS(steering); i++)
        add(builder, refusal, "setsockopt", 2,
            (struct scmp_arg_cmp[]){ IS(1, steering[i][0]), IS(2, steering[i][1]) });
    add_list(builder, refusal, shared);
    for (gsize i = 0; i < G_N_ELEMENTS(by_pid); i++)
        add(builder, refusal, by_pid[i], 1, &(struct scmp_arg_cmp){ 0, SCMP_CMP_NE, 0, 0 });

    /* Allows only "this process". PRIO_PROCESS is 0, and IOPRIO_WHO_PROCESS is 1. */
    for (guint64 is_io = 0; is_io <= 1; is_io++) {
        const char *call = is_io ? "ioprio_set" : "setpriority";

        add(builder, refusal, call, 1, &(struct scmp_arg_cmp){ 0, SCMP_CMP_NE, is_io, 0 });
        add(builder, refusal, call, 1, &(struct scmp_arg_cmp){ 1, SCMP_CMP_NE, 0, 0 });
    }
    for (gsize i = 0; i < G_N_ELEMENTS(internet); i++)
        add(builder, SCMP_ACT_ERRNO(EACCES), "socket", 2,
            (struct scmp_arg_cmp[]){ internet[i], { 1, SCMP_CMP_MASKED_EQ, 0xf, SOCK_DGRAM } });
}

/* Also refuses datagram and raw socket pairs, since those can send to any socket's name. */
static void add_no_unix_sockets(Builder *builder)
{
    static const int types[] = { SOCK_DGRAM, SOCK_RAW };

    add(builder, SCMP_ACT_ERRNO(EACCES), "socket", 1, &(struct scmp_arg_cmp)IS(0, AF_UNIX));
    for (gsize i = 0; i < G_N_ELEMENTS(types); i++)
        add(builder, SCMP_ACT_ERRNO(EACCES), "socketpair", 1,
            &(struct scmp_arg_cmp){ 1, SCMP_CMP_MASKED_EQ, 0xf, types[i] });
}

/* A helper may start threads, and no process. */
static void add_helper(Builder *builder, AjFilterKind kind)
{
    add_list(builder, SCMP_ACT_ALLOW, common_helper_calls);
    add_list(builder, SCMP_ACT_ALLOW, helper_calls[kind]);
    add(builder, SCMP_ACT_ALLOW, "clone", 1,
        &(struct scmp_arg_cmp){ 0, SCMP_CMP_MASKED_EQ, CLONE_THREAD | AJ_NAMESPACES,
                                CLONE_THREAD });
    /* Before Linux 6.2, Landlock lets O_TRUNC empty a file that may only be read. */
    if (kind != AJ_FILTER_KEEPER && kind != AJ_FILTER_PARSE)
        add(builder, SCMP_ACT_ALLOW, "openat", 1,
            &(struct scmp_arg_cmp){ 2, SCMP_CMP_MASKED_EQ, O_TRUNC, 0 });
}

/* The broker gets no Unix socket, since on most kernels that could reach the session bus. */
static void add_broker(Builder *builder)
{
    static const int families[] = { AF_INET, AF_INET6 };
    static const struct scmp_arg_cmp routes[] = { IS(0, AF_NETLINK), IS(2, 0) };

    add_helper(builder, AJ_FILTER_BROKER);
    for (gsize i = 0; i < G_N_ELEMENTS(families); i++)
        add(builder, SCMP_ACT_ALLOW, "socket", 1, &(struct scmp_arg_cmp)IS(0, families[i]));
    add(builder, SCMP_ACT_ALLOW, "socket", G_N_ELEMENTS(routes), routes);
    add(builder, SCMP_ACT_ALLOW, "ioctl", 1, &(struct scmp_arg_cmp)IS(1, FIONREAD));
}

static int configure(const Builder *builder)
{
    gboolean kills = is_silent(builder) || helper_calls[builder->kind] != NULL;
    int result = 0;

    if (builder->architecture != seccomp_arch_native()) {
        result = seccomp_arch_remove(builder->context, SCMP_ARCH_NATIVE);
        result = result < 0 ? result : seccomp_arch_add(builder->context, builder->architecture);
    }
    /* The 32-bit and x32 entry points have other numbers, and so no rules. */
    if (result == 0)
        result = seccomp_attr_set(builder->context, SCMP_FLTATR_ACT_BADARCH,
                                  kills ? SCMP_ACT_KILL_PROCESS : SCMP_ACT_NOTIFY);
    /* Use a binary tree. On loading a filter, the kernel runs it once for every system call. */
    return result < 0 ? result : seccomp_attr_set(builder->context, SCMP_FLTATR_CTL_OPTIMIZE, 2);
}

static GString *export_program(const Builder *builder)
{
    aj_autofd int fd = memfd_create("filter", MFD_CLOEXEC);
    int result = builder->failure;

    if (fd < 0)
        return NULL;
    if (result == 0)
        result = seccomp_export_bpf(builder->context, fd);
    errno = -result;
    return result == 0 && lseek(fd, 0, SEEK_SET) == 0 ? aj_fd_read_all(fd, G_MAXUINT16) : NULL;
}

GString *aj_filter_build(AjFilterKind kind, guint32 architecture, const AjPolicy *policy,
                         GError **error)
{
    gboolean is_for_jail = kind == AJ_FILTER_ALLOWLIST || kind == AJ_FILTER_SILENT_ALLOWLIST ||
                           kind == AJ_FILTER_LEARNING_ALLOWLIST;
    gboolean is_allowlist = is_for_jail || helper_calls[kind] != NULL;

    /* Otherwise libseccomp probes the running kernel, which at build time is the wrong one. */
    seccomp_api_set(6);

    Builder builder = {
        .context = seccomp_init(is_allowlist ? SCMP_ACT_ERRNO(ENOSYS) : SCMP_ACT_ALLOW),
        .architecture = architecture,
        .kind = kind,
    };
    builder.failure = builder.context == NULL ? -ENOMEM : configure(&builder);

    if (is_for_jail)
        add_groups(&builder, policy, TRUE);
    else if (kind == AJ_FILTER_BROKER)
        add_broker(&builder);
    else if (helper_calls[kind] != NULL)
        add_helper(&builder, kind);
    else if (kind == AJ_FILTER_LANDLOCK_ONLY)
        add_landlock_only(&builder);
    else if (kind == AJ_FILTER_NO_UNIX_SOCKETS)
        add_no_unix_sockets(&builder);
    else if (kind == AJ_FILTER_FIXED_AFFINITY)
        /* The call succeeds without effect, since .NET does not start if it fails. */
        add(&builder, SCMP_ACT_ERRNO(0), "sched_setaffinity", 0, NULL);
    else
        add_guards(&builder, policy, kind);

    GString *program = export_program(&builder);
    if (program == NULL)
        aj_fail_errno(error, "cannot compile the seccomp filter");
    seccomp_release(builder.context);
    return program;
}

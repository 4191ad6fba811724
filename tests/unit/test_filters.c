#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "bpf_interpreter.h"
#include "common/filter.h"
#include "host/filter_builder.h"
#include "policy/syscall_table.h"

#define ALLOWED SECCOMP_RET_ALLOW
#define REPORTED SECCOMP_RET_USER_NOTIF
#define REFUSED(errnum) (SECCOMP_RET_ERRNO | (errnum))
/* The kernel drops these bits from an int, so they must not get a value past a guard. */
#define HIGH_BITS 0xdeadbeef00000000
#define THREAD_FLAGS (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD)

enum {
    NUMBERS = 1024,
    X32_BIT = 0x40000000,
};

static const guint32 architectures[] = { SCMP_ARCH_X86_64, SCMP_ARCH_AARCH64 };

typedef struct {
    guint32 architecture;
    GString *allowlist;
    GString *guards; /* NULL for a helper */
} Filters;

typedef struct {
    const char *name;
    guint64 arguments[4];
    guint32 action;
} Call;

static void filters_clear(Filters *filters)
{
    g_string_free(filters->allowlist, TRUE);
    if (filters->guards != NULL)
        g_string_free(filters->guards, TRUE);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Filters, filters_clear)

static GString *build(AjFilterKind kind, guint32 architecture, const AjPolicy *policy)
{
    g_autoptr(GError) error = NULL;
    GString *program = aj_filter_build(kind, architecture, policy, &error);

    expect(program != NULL, "%s", error->message);
    return program;
}

/* `kind` is a helper's filter, or the guards that go on top of a jail's allowlist. */
static Filters build_filters(AjFilterKind kind, guint32 architecture, const AjPolicy *policy)
{
    if (kind >= AJ_FILTER_BROKER && kind <= AJ_FILTER_PREVIEW)
        return (Filters){ architecture, build(kind, architecture, policy), NULL };

    AjFilterKind allowlist =
        kind == AJ_FILTER_SILENT_GUARDS ? AJ_FILTER_SILENT_ALLOWLIST : AJ_FILTER_ALLOWLIST;
    return (Filters){ architecture, build(allowlist, architecture, policy),
                      build(kind, architecture, policy) };
}

/* As in the kernel: the strictest action wins, and between equals the filter loaded last. */
static guint32 run(const Filters *filters, const struct seccomp_data *data)
{
    guint32 first = bpf_run(filters->allowlist, data);
    guint32 last = filters->guards == NULL ? ALLOWED : bpf_run(filters->guards, data);

    return (gint32)(first & SECCOMP_RET_ACTION_FULL) < (gint32)(last & SECCOMP_RET_ACTION_FULL)
               ? first
               : last;
}

static guint32 run_call(const Filters *filters, const Call *call)
{
    struct seccomp_data data = {
        .nr = seccomp_syscall_resolve_name_arch(filters->architecture, call->name),
        .arch = filters->architecture,
    };

    expect(data.nr != __NR_SCMP_ERROR, "%s is no system call", call->name);
    memcpy(data.args, call->arguments, sizeof call->arguments);
    return run(filters, &data);
}

static void check_calls(AjFilterKind kind, const AjPolicy *policy, const Call *calls, gsize count,
                        gboolean may_report)
{
    for (gsize i = 0; i < G_N_ELEMENTS(architectures); i++) {
        g_auto(Filters) filters = build_filters(kind, architectures[i], policy);

        for (gsize row = 0; row < count; row++) {
            guint32 action = run_call(&filters, &calls[row]);

            if (action == REPORTED && calls[row].action == REFUSED(EPERM) && may_report)
                continue;
            expect(action == calls[row].action, "row %zu, %s on %#x: %#x, not %#x", row,
                   calls[row].name, architectures[i], action, calls[row].action);
        }
    }
}

static void expect_calls(AjFilterKind kind, const AjPolicy *policy, const Call *calls, gsize count)
{
    check_calls(kind, policy, calls, count, FALSE);
}

/* With a listener, it may be the supervisor that answers EPERM. */
static void expect_refusals(const AjPolicy *policy, const Call *calls, gsize count)
{
    check_calls(AJ_FILTER_SILENT_GUARDS, policy, calls, count, FALSE);
    check_calls(AJ_FILTER_GUARDS, policy, calls, count, TRUE);
    check_calls(AJ_FILTER_GATED_GUARDS, policy, calls, count, TRUE);
}

/* Negative where the filter cannot have the call. */
static int number_of(guint32 architecture, const char *name)
{
    /* The kernel's numbering from 451 on, which all architectures share. */
    static const char *const recent[] = {
        "cachestat",         "fchmodat2",         "map_shadow_stack", "futex_wake",
        "futex_wait",        "futex_requeue",     "statmount",        "listmount",
        "lsm_get_self_attr", "lsm_set_self_attr", "lsm_list_modules", "mseal",
        "setxattrat",        "getxattrat",        "listxattrat",      "removexattrat",
        "open_tree_attr",    "file_getattr",      "file_setattr",
    };

    if (seccomp_syscall_resolve_name(name) != __NR_SCMP_ERROR)
        return seccomp_syscall_resolve_name_arch(architecture, name);
    for (gsize i = 0; i < G_N_ELEMENTS(recent); i++)
        if (strcmp(recent[i], name) == 0)
            return architecture == seccomp_arch_native() ? 451 + (int)i : -1;
    fail_at(__FILE__, __LINE__, "%s is no system call", name);
}

static void find_groups(guint32 architecture, const AjSyscallGroup *by_number[NUMBERS])
{
    for (const AjSyscallGroup *group = aj_syscall_groups; group->name != NULL; group++) {
        g_auto(GStrv) calls = g_strsplit(group->calls, " ", -1);

        for (char **call = calls; *call != NULL; call++) {
            int number = number_of(architecture, *call);

            if (number < 0)
                continue;
            expect(number < NUMBERS && by_number[number] == NULL, "%s is listed twice", *call);
            by_number[number] = group;
        }
    }
}

TEST(each_number_gets_its_groups_action_or_enosys)
{
    for (gsize i = 0; i < G_N_ELEMENTS(architectures); i++) {
        g_auto(Filters) filters = build_filters(AJ_FILTER_SILENT_GUARDS, architectures[i], NULL);
        g_auto(Filters) reporting = build_filters(AJ_FILTER_GUARDS, architectures[i], NULL);
        const AjSyscallGroup *groups[NUMBERS] = { NULL };

        find_groups(architectures[i], groups);
        for (int number = 0; number < NUMBERS; number++) {
            /* A first argument that no guard minds. */
            struct seccomp_data data = { number, architectures[i], .args = { AF_UNIX } };
            int refusal = groups[number] == NULL ? ENOSYS : groups[number]->refusal;
            guint32 action = run(&filters, &data);

            expect(action == (refusal == 0 ? ALLOWED : REFUSED(refusal)), "call %d on %#x: %#x",
                   number, architectures[i], action);
            expect(run(&reporting, &data) == action ||
                       (refusal == EPERM && run(&reporting, &data) == REPORTED &&
                        bpf_run(reporting.allowlist, &data) == REPORTED),
                   "call %d on %#x differs with a listener", number, architectures[i]);
        }
    }
}

TEST(dangerous_calls_are_refused_by_default)
{
    static const Call calls[] = {
        { "read", { 0 }, ALLOWED },
        { "connect", { 0 }, ALLOWED },
        { "clone3", { 0 }, REFUSED(ENOSYS) },
        { "io_uring_setup", { 0 }, REFUSED(ENOSYS) },
        { "userfaultfd", { 0 }, REFUSED(ENOSYS) },
        { "ptrace", { 0 }, REFUSED(EPERM) },
        { "unshare", { 0 }, REFUSED(EPERM) },
        { "setns", { 0 }, REFUSED(EPERM) },
        { "mount", { 0 }, REFUSED(EPERM) },
        { "open_by_handle_at", { 0 }, REFUSED(EPERM) },
        { "keyctl", { 0 }, REFUSED(EPERM) },
        { "bpf", { 0 }, REFUSED(EPERM) },
    };

    expect_calls(AJ_FILTER_SILENT_GUARDS, NULL, calls, G_N_ELEMENTS(calls));
}

TEST(the_supervisor_hears_of_refusals_but_not_of_probes)
{
    static const Call calls[] = {
        { "ptrace", { 0 }, REPORTED },
        { "mount", { 0 }, REPORTED },
        { "clone", { CLONE_NEWUSER }, REPORTED },
        { "socket", { AF_INET, SOCK_DGRAM, IPPROTO_ICMP }, REPORTED },
        { "clone", { THREAD_FLAGS }, ALLOWED },
        { "socket", { AF_INET, SOCK_STREAM, IPPROTO_MPTCP }, REFUSED(EPROTONOSUPPORT) },
        { "seccomp", { 1, SECCOMP_FILTER_FLAG_NEW_LISTENER }, REFUSED(EPERM) },
        { "clone3", { 0 }, REFUSED(ENOSYS) },
        { "io_uring_setup", { 0 }, REFUSED(ENOSYS) },
        { "kcmp", { 0 }, REFUSED(EPERM) },
    };

    expect_calls(AJ_FILTER_GUARDS, NULL, calls, G_N_ELEMENTS(calls));
}

TEST(no_filter_allows_another_entry_point)
{
    static const guint32 entries[] = { SCMP_ARCH_X86_64, SCMP_ARCH_AARCH64, SCMP_ARCH_X86,
                                       SCMP_ARCH_ARM };

    for (gsize i = 0; i < G_N_ELEMENTS(architectures); i++) {
        for (AjFilterKind kind = 0; kind <= AJ_FILTER_BROKER; kind++) {
            gboolean kills = kind < AJ_FILTER_ALLOWLIST || kind == AJ_FILTER_BROKER;
            g_autoptr(GString) program = build(kind, architectures[i], NULL);

            for (int number = 0; number < NUMBERS; number++) {
                for (gsize j = 0; j < G_N_ELEMENTS(entries); j++) {
                    struct seccomp_data data = { .nr = number, .arch = entries[j] };

                    if (entries[j] == architectures[i] && entries[j] != SCMP_ARCH_X86_64)
                        continue;
                    data.nr |= entries[j] == architectures[i] ? X32_BIT : 0;
                    assert_int_equal(bpf_run(program, &data),
                                     kills ? SECCOMP_RET_KILL_PROCESS : REPORTED);
                }
            }
        }
    }
}

TEST(arguments_are_guarded)
{
    static const Call calls[] = {
        { "ioctl", { 0, TIOCSTI }, REFUSED(EPERM) },
        { "ioctl", { 0, HIGH_BITS | TIOCSTI }, REFUSED(EPERM) },
        { "ioctl", { 0, HIGH_BITS | TIOCLINUX }, REFUSED(EPERM) },
        { "ioctl", { 0, HIGH_BITS | TIOCSETD }, REFUSED(EPERM) },
        { "ioctl", { 0, TIOCGWINSZ }, ALLOWED },
        { "seccomp", { SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC }, ALLOWED },
        { "seccomp",
          { SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_LOG },
          REFUSED(EPERM) },
        { "sendto", { 3, 0, 0, MSG_FASTOPEN | MSG_NOSIGNAL }, REFUSED(EOPNOTSUPP) },
        { "sendto", { 3, 0, MSG_FASTOPEN, MSG_NOSIGNAL }, ALLOWED },
        { "sendmsg", { 3, 0, HIGH_BITS | MSG_FASTOPEN }, REFUSED(EOPNOTSUPP) },
        { "sendmsg", { 3, 0, MSG_NOSIGNAL, MSG_FASTOPEN }, ALLOWED },
        { "sendmmsg", { 3, 0, 1, MSG_FASTOPEN }, REFUSED(EOPNOTSUPP) },
        { "setsockopt",
          { 3, HIGH_BITS | IPPROTO_TCP, HIGH_BITS | TCP_FASTOPEN_CONNECT },
          REFUSED(ENOPROTOOPT) },
        { "setsockopt", { 3, IPPROTO_TCP, TCP_NODELAY }, ALLOWED },
        { "setsockopt", { 3, SOL_SOCKET, TCP_FASTOPEN_CONNECT }, ALLOWED },
        { "socket", { AF_VSOCK, SOCK_STREAM }, REFUSED(EAFNOSUPPORT) },
        { "socket", { AF_INET, SOCK_STREAM, IPPROTO_MPTCP }, REFUSED(EPROTONOSUPPORT) },
        { "socketpair", { AF_UNIX, SOCK_SEQPACKET }, ALLOWED },
        { "socketpair", { AF_TIPC, SOCK_STREAM }, REFUSED(EAFNOSUPPORT) },
        { "clone", { SIGCHLD }, ALLOWED },
        { "clone", { THREAD_FLAGS }, ALLOWED },
        { "clone", { HIGH_BITS | CLONE_NEWUSER | SIGCHLD }, REFUSED(EPERM) },
        { "clone", { CLONE_NEWNS }, REFUSED(EPERM) },
        { "clone", { CLONE_NEWNET }, REFUSED(EPERM) },
        { "clone", { CLONE_NEWPID }, REFUSED(EPERM) },
        { "clone", { CLONE_NEWIPC }, REFUSED(EPERM) },
        { "clone", { CLONE_NEWUTS }, REFUSED(EPERM) },
        { "clone", { CLONE_NEWCGROUP }, REFUSED(EPERM) },
    };

    expect_refusals(NULL, calls, G_N_ELEMENTS(calls));
}

static gboolean is_harmless_socket(int family, int type, int protocol)
{
    if (family == AF_INET || family == AF_INET6)
        return (type == SOCK_STREAM || type == SOCK_DGRAM) &&
               (protocol == 0 || protocol == IPPROTO_TCP || protocol == IPPROTO_UDP);
    return family == AF_UNIX || (family == AF_NETLINK && protocol == NETLINK_ROUTE);
}

static void check_socket(const Filters *filters, int family, int type, int protocol)
{
    gboolean harmless = is_harmless_socket(family, type, protocol);

    /* Each bit of `dressed` puts high bits on one argument. */
    for (guint dressed = 0; dressed < (harmless ? 1 : 8); dressed++) {
        Call call = { "socket", { family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol }, 0 };

        for (guint argument = 0; argument < 3; argument++)
            call.arguments[argument] |= dressed >> argument & 1 ? HIGH_BITS : 0;
        expect((run_call(filters, &call) == ALLOWED) == harmless,
               "socket(%d, %d, %d), high bits %u, on %#x", family, type, protocol, dressed,
               filters->architecture);
    }
}

TEST(only_unix_tcp_udp_and_route_sockets_can_be_made)
{
    static const int types[] = { SOCK_STREAM,    SOCK_DGRAM, SOCK_RAW,   SOCK_RDM,
                                 SOCK_SEQPACKET, SOCK_DCCP,  SOCK_PACKET };
    static const int protocols[] = {
        0,
        IPPROTO_ICMP,
        5,
        IPPROTO_TCP,
        7,
        16,
        IPPROTO_UDP,
        18,
        IPPROTO_ICMPV6,
        IPPROTO_SCTP,
        IPPROTO_UDPLITE,
        IPPROTO_MPTCP,
    };

    for (gsize i = 0; i < G_N_ELEMENTS(architectures); i++) {
        g_auto(Filters) filters = build_filters(AJ_FILTER_GATED_GUARDS, architectures[i], NULL);

        for (int family = 0; family < 64; family++)
            for (gsize j = 0; j < G_N_ELEMENTS(types); j++)
                for (gsize k = 0; k < G_N_ELEMENTS(protocols); k++)
                    check_socket(&filters, family, types[j], protocols[k]);
    }
}

TEST(the_gate_is_told_of_each_connect)
{
    static const Call calls[] = { { "connect", { 3 }, SECCOMP_RET_USER_NOTIF },
                                  { "bind", { 3 }, ALLOWED } };

    expect_calls(AJ_FILTER_GATED_GUARDS, NULL, calls, G_N_ELEMENTS(calls));
}

TEST(rules_change_a_group_and_a_call_beats_its_group)
{
    static const Call calls[] = {
        { "ptrace", { 0 }, ALLOWED },
        { "perf_event_open", { 0 }, REFUSED(EPERM) },
        { "shmget", { 0 }, REFUSED(EPERM) },
        { "pipe2", { 0 }, ALLOWED },
        { "io_uring_setup", { 0 }, ALLOWED },
        { "io_uring_enter", { 0 }, REFUSED(ENOSYS) },
        { "connect", { 3 }, REFUSED(EPERM) },
        { "keyctl", { 0 }, REFUSED(EPERM) },
        { "clone", { CLONE_NEWUSER }, REFUSED(EPERM) },
    };
    g_autoptr(AjPolicy) policy =
        load_policy("[syscalls]\nperf_event_open = deny\npipe2 = allow\nio_uring_setup = allow\n",
                    "[syscalls]\n@debug = allow\n@ipc = deny\nconnect = deny\n", NULL);

    expect_refusals(policy, calls, G_N_ELEMENTS(calls));
}

TEST(allowing_namespaces_lifts_only_the_guard_on_clone)
{
    static const Call calls[] = {
        { "unshare", { CLONE_NEWUSER }, ALLOWED },
        { "clone", { CLONE_NEWUSER }, ALLOWED },
        { "clone3", { 0 }, REFUSED(ENOSYS) },
        { "mount", { 0 }, REFUSED(EPERM) },
        { "ioctl", { 0, TIOCSTI }, REFUSED(EPERM) },
        { "unshare", { CLONE_NEWUSER | CLONE_NEWNS }, REFUSED(EPERM) },
        { "clone", { CLONE_NEWUSER | CLONE_NEWNS }, REFUSED(EPERM) },
    };
    g_autoptr(AjPolicy) policy = load_policy("[syscalls]\n@namespaces = allow\n", NULL, NULL);

    expect_refusals(policy, calls, G_N_ELEMENTS(calls));
}

TEST(the_broker_gets_no_program_process_or_unix_socket)
{
    static const Call calls[] = {
        { "execve", { 0 }, REFUSED(ENOSYS) },
        { "execveat", { 0 }, REFUSED(ENOSYS) },
        { "clone", { SIGCHLD }, REFUSED(ENOSYS) },
        { "clone3", { 0 }, REFUSED(ENOSYS) },
        { "clone", { THREAD_FLAGS | CLONE_NEWNET }, REFUSED(ENOSYS) },
        { "socket", { AF_UNIX, SOCK_STREAM }, REFUSED(ENOSYS) },
        { "socketpair", { AF_UNIX, SOCK_STREAM }, REFUSED(ENOSYS) },
        { "socket", { AF_NETLINK, SOCK_RAW, NETLINK_AUDIT }, REFUSED(ENOSYS) },
        { "ioctl", { 0, TIOCSTI }, REFUSED(ENOSYS) },
        { "ptrace", { 0 }, REFUSED(ENOSYS) },
        { "kill", { 0 }, REFUSED(ENOSYS) },
        { "clone", { THREAD_FLAGS }, ALLOWED },
        { "socket", { AF_INET, SOCK_STREAM }, ALLOWED },
        { "socket", { AF_INET6, SOCK_DGRAM }, ALLOWED },
        { "socket", { AF_NETLINK, SOCK_RAW, NETLINK_ROUTE }, ALLOWED },
        { "splice", { 0 }, ALLOWED },
    };
    g_auto(Filters) x86_64 = build_filters(AJ_FILTER_BROKER, SCMP_ARCH_X86_64, NULL);

    expect_calls(AJ_FILTER_BROKER, NULL, calls, G_N_ELEMENTS(calls));
    /* aarch64 has neither of these. */
    assert_int_equal(run_call(&x86_64, &(Call){ .name = "fork" }), REFUSED(ENOSYS));
    assert_int_equal(run_call(&x86_64, &(Call){ .name = "vfork" }), REFUSED(ENOSYS));
}

TEST(a_helper_that_reads_files_cannot_truncate_them)
{
    static const AjFilterKind kinds[] = { AJ_FILTER_BROKER, AJ_FILTER_DIFF, AJ_FILTER_PREVIEW };
    static const Call calls[] = {
        { "openat", { 0, 0, O_RDONLY | O_CLOEXEC }, ALLOWED },
        { "openat", { 0, 0, O_RDONLY | O_TRUNC }, REFUSED(ENOSYS) },
        { "truncate", { 0 }, REFUSED(ENOSYS) },
    };

    for (gsize i = 0; i < G_N_ELEMENTS(kinds); i++)
        expect_calls(kinds[i], NULL, calls, G_N_ELEMENTS(calls));
}

TEST(the_programs_compiled_at_build_time_are_the_ones_tested_here)
{
    for (AjFilterKind kind = 0; kind < AJ_FILTER_LEARNING_ALLOWLIST; kind++) {
        g_autoptr(GString) program = build(kind, seccomp_arch_native(), NULL);

        assert_int_equal(program->len, aj_filters[kind].len * sizeof(struct sock_filter));
        assert_memory_equal(program->str, aj_filters[kind].filter, program->len);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_number_gets_its_groups_action_or_enosys),
        cmocka_unit_test(dangerous_calls_are_refused_by_default),
        cmocka_unit_test(the_supervisor_hears_of_refusals_but_not_of_probes),
        cmocka_unit_test(no_filter_allows_another_entry_point),
        cmocka_unit_test(arguments_are_guarded),
        cmocka_unit_test(only_unix_tcp_udp_and_route_sockets_can_be_made),
        cmocka_unit_test(the_gate_is_told_of_each_connect),
        scratch_test(rules_change_a_group_and_a_call_beats_its_group),
        scratch_test(allowing_namespaces_lifts_only_the_guard_on_clone),
        cmocka_unit_test(the_broker_gets_no_program_process_or_unix_socket),
        cmocka_unit_test(a_helper_that_reads_files_cannot_truncate_them),
        cmocka_unit_test(the_programs_compiled_at_build_time_are_the_ones_tested_here),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "services/refused_calls.h"

#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/syscall.h>

#include "common/fd.h"
#include "host/filter_builder.h"
#include "host/id_filter.h"
#include "jail/caller.h"
#include "policy/lookup.h"

enum {
    /* Marks the number of a call that comes through the x32 entry point. */
    X32_BIT = 0x40000000,
};

struct AjRefusedCalls {
    AjDecider *decider;
    AjSeccompListener *listener;
    GHashTable *names; /* number → name, of each call that has come so far */
};

/* The summary and the log get an action with a `subject`, and learn one with a `rule_subject`. */
static void record(const AjRefusedCalls *self, const struct seccomp_notif *request, AjAction action)
{
    char program[AJ_PROGRAM_NAME_SIZE];

    aj_caller_name((pid_t)request->pid, program, sizeof program);
    action.section = AJ_SECTION_SYSCALLS;
    action.event = "syscall";
    action.program = program;
    if (action.rule_subject != NULL)
        aj_decide_suggest(self->decider, &action, action.detail);
    if (action.subject != NULL)
        aj_decide_forbid(self->decider, action, action.cure, NULL);
}

/* The process ends as the kernel would end it. If it catches the signal, only its call fails. */
static int refuse_32_bit(const AjRefusedCalls *self, const struct seccomp_notif *request)
{
    aj_autofd int process = aj_caller_open((pid_t)request->pid);

    record(self, request,
           (AjAction){ .subject = "32-bit code",
                       .cure = "a jail runs only 64-bit programs: use a 64-bit build, or run this "
                               "one under qemu-user" });
    if (aj_seccomp_listener_still_waits(self->listener, request->id))
        syscall(SYS_pidfd_send_signal, process, SIGSYS, NULL, 0);
    return ENOSYS;
}

static const char *find_warning(const AjSyscallGroup *group)
{
    if (strcmp(group->name, "@keyring") == 0)
        return "would open your keyrings";
    return group->refusal == ENOSYS ? "seemed missing, and most programs do without it" : NULL;
}

/* `ruled` is the call whose rule decides about `call`. */
static int refuse_by_rule(const AjRefusedCalls *self, const struct seccomp_notif *request,
                          const char *call, const char *ruled)
{
    const AjPolicy *policy = aj_decider_policy(self->decider);
    const AjSyscallGroup *group = aj_syscall_group_find(ruled);
    const AjRule *rule = aj_policy_syscall_rule(policy, group, ruled);
    const char *rule_subject = rule != NULL ? rule->subject : group->name;
    g_autofree char *subject = g_strconcat("the system call ", call, NULL);
    g_autofree char *cure =
        group->fixed   ? g_strdup_printf("no rule allows %s (%s): do that outside the jail",
                                         group->name, group->reason)
        : rule != NULL ? NULL
                       : g_strdup_printf("to allow it, though %s, under [syscalls]: %s = allow",
                                         group->reason, group->name);

    record(self, request,
           (AjAction){ .rule = rule,
                       .subject = aj_filter_reports(policy, group, ruled) ? subject : NULL,
                       .rule_subject = group->fixed ? NULL : rule_subject,
                       .detail = call,
                       .cure = cure,
                       .warning = find_warning(group) });

    int refusal = aj_filter_find_refusal(policy, group, ruled);
    return refusal != 0 ? refusal : EPERM;
}

static int refuse_other_id(const AjRefusedCalls *self, const struct seccomp_notif *request)
{
    const AjPlan *plan = self->decider->run->plan;
    gboolean works_outside = FALSE;
    const char *call = plan->features & AJ_HAS_OWN_IDS
                           ? aj_id_filter_find_refused(plan->policy, &request->data, &works_outside)
                           : NULL;
    g_autofree char *subject = works_outside ? g_strconcat("the system call ", call, NULL) : NULL;

    if (works_outside)
        record(self, request,
               (AjAction){ .subject = subject,
                           .cure = "a jail has only your user and your primary group: leave owners "
                                   "as they are, or start agentjail under sg GROUP" });
    return call != NULL ? EPERM : AJ_CARRY_ON;
}

/* The name of a call that the policy refuses whatever its arguments, or else NULL. */
static const char *find_refused(const AjRefusedCalls *self, int number)
{
    gpointer name;

    if (!g_hash_table_lookup_extended(self->names, GINT_TO_POINTER(number), NULL, &name)) {
        name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);
        if (name != NULL && aj_filter_allows(aj_decider_policy(self->decider), name))
            g_clear_pointer(&name, free);
        g_hash_table_insert(self->names, GINT_TO_POINTER(number), name);
    }
    return name;
}

static int screen(const struct seccomp_notif *request, gpointer data)
{
    const AjRefusedCalls *self = data;
    int number = request->data.nr;

    /* First, since the numbers of these calls mean something else. */
    if (request->data.arch != seccomp_arch_native() || (guint)number >= X32_BIT)
        return refuse_32_bit(self, request);

    /* The guards send these two only if they are refused, such as for a new namespace. */
    if (number == SYS_clone || number == SYS_unshare)
        return refuse_by_rule(self, request, number == SYS_clone ? "clone" : "unshare",
                              request->data.args[0] & CLONE_NEWNS ? "mount" : "unshare");

    const char *call = find_refused(self, number);
    if (call != NULL)
        return refuse_by_rule(self, request, call, call);
    if (number != SYS_socket)
        return refuse_other_id(self, request);

    record(self, request,
           (AjAction){ .subject = "an ICMP socket",
                       .cure = "ping does not work in a jail: try the host with curl or nc -z" });
    return EPROTONOSUPPORT;
}

AjRefusedCalls *aj_refused_calls_new(AjDecider *decider, AjSeccompListener *listener)
{
    AjRefusedCalls *self = g_new(AjRefusedCalls, 1);

    *self = (AjRefusedCalls){ decider, listener, g_hash_table_new_full(NULL, NULL, NULL, free) };
    aj_seccomp_listener_screen(listener, screen, self);
    return self;
}

void aj_refused_calls_free(AjRefusedCalls *self)
{
    g_hash_table_unref(self->names);
    g_free(self);
}

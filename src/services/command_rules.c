#include "services/command_rules.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/text.h"
#include "jail/caller.h"
#include "jail/io_timeout.h"
#include "policy/commands.h"
#include "services/exec_request.h"

enum {
    LONGEST_DETAIL = 200,
    PATH_SEARCH_US = 100000,
    STALL_US = 10000,
};

/* A call that a rule is about. Its arguments may be secret, so only a person is shown them. */
typedef struct {
    AjCommandRules *guard;
    guint64 id;
    pid_t caller;
    const AjRule *rule;
    char *subject;
    char program[AJ_PROGRAM_NAME_SIZE];
    gboolean has_odd_name; /* As a line, the subject could mean other commands. */
} Attempt;

static void tell_caller(const Attempt *attempt, const char *line)
{
    g_autofree char *escaped = aj_text_escape(line);
    g_autofree char *text = g_strdup_printf("agentjail: %s\n", escaped);

    AjCommandRules *guard = attempt->guard;
    gint64 start = g_get_monotonic_time();

    if (start < guard->silent_until || !aj_io_timeout(TRUE))
        return;

    /* One try only: the refusal stands whether or not the caller can be told. */
    int stream = aj_caller_take_fd(attempt->caller, STDERR_FILENO);
    gboolean told = stream >= 0 && aj_seccomp_listener_still_waits(guard->notifier, attempt->id) &&
                    poll(&(struct pollfd){ stream, POLLOUT, 0 }, 1, 0) > 0 &&
                    write(stream, text, strlen(text)) > 0;
    aj_fd_clear(&stream);
    aj_io_timeout(FALSE);
    if (!told && g_get_monotonic_time() - start > STALL_US)
        guard->silent_until = start + G_USEC_PER_SEC;
}

static const char *explain_no(const char *by)
{
    if (by == NULL)
        return "";
    if (strcmp(by, "limit") == 0)
        return ", and there were too many questions";
    if (strcmp(by, "nobody") == 0 || strcmp(by, "timeout") == 0)
        return ", and nobody answered";
    return ", and the user said no";
}

static void conclude(AjAnswer answer, gpointer data)
{
    g_autofree Attempt *attempt = data;
    g_autofree char *subject = attempt->subject;
    AjCommandRules *guard = attempt->guard;
    AjEvent event = {
        .event = "command",
        .subject = subject,
        .verdict = answer.allowed ? AJ_VERDICT_ALLOW : AJ_VERDICT_DENY,
        .rule = attempt->rule,
        .program = *attempt->program == '\0' ? NULL : attempt->program,
        .answered_by = answer.by,
    };

    aj_audit_record(guard->audit, &event);
    if (!answer.allowed) {
        g_autofree char *rule = aj_rule_describe(attempt->rule);
        g_autofree char *why = g_strdup_printf("'%s' was not run: the rule is %s%s", subject, rule,
                                               explain_no(answer.by));
        g_autofree char *advice =
            attempt->has_odd_name
                ? g_strdup("no rule can name that program; give it a plain name")
                : g_strdup_printf("to allow it, under [commands]: %s = allow", subject);

        tell_caller(attempt, why);
        guard->refused_caller = attempt->caller;
        guard->refused_rule = attempt->rule;
        guard->refused_until = g_get_monotonic_time() + PATH_SEARCH_US;
        aj_refusals_add_refused(
            aj_summary_refusals(guard->summary),
            &(AjRefusal){ AJ_SECTION_COMMANDS, subject, AJ_VERDICT_ALLOW, event.program,
                          .caution =
                              attempt->has_odd_name ? "cannot be written in a profile" : NULL },
            attempt->rule);
        aj_summary_add_refusal(guard->summary, subject, event.program, advice);
    }
    aj_seccomp_listener_answer(guard->notifier, attempt->id, answer.allowed ? AJ_CARRY_ON : EPERM);
}

static void decide(AjCommandRules *guard, guint64 id, const AjExecRequest *request,
                   char **arguments, const AjRule *rule)
{
    const char *name = request->name;
    Attempt *attempt = g_new(Attempt, 1);

    *attempt =
        (Attempt){ guard, id, request->caller, rule, .subject = aj_commands_subject(rule, name) };
    aj_caller_name(request->caller, attempt->program, sizeof attempt->program);

    attempt->has_odd_name = attempt->subject == NULL;
    if (attempt->has_odd_name)
        attempt->subject = aj_text_escape_short(name, 64);
    if (rule->verdict != AJ_VERDICT_ASK || attempt->has_odd_name) {
        conclude((AjAnswer){ rule->verdict == AJ_VERDICT_ALLOW, NULL }, attempt);
        return;
    }

    g_autofree char *joined = g_strjoinv(" ", arguments);
    g_autofree char *whole = g_strjoin(" ", name, *joined == '\0' ? NULL : joined, NULL);
    g_autofree char *detail = aj_text_escape_short(whole, LONGEST_DETAIL);
    AjQuery query = { AJ_SECTION_COMMANDS, attempt->subject, attempt->program, detail, whole };
    aj_questions_ask(guard->questions, &query, conclude, attempt);
}

static void on_exec(const struct seccomp_notif *notification, gpointer data)
{
    AjCommandRules *guard = data;
    g_auto(AjExecRequest) request;
    g_auto(GStrv) arguments = NULL;
    const AjRule *rule = NULL;

    if (!aj_exec_request_read(notification, &request)) {
        /* A bad pointer gets what the kernel would say. What cannot be examined is refused. */
        aj_seccomp_listener_answer(guard->notifier, notification->id,
                                   errno == EFAULT ? EFAULT : EPERM);
        return;
    }

    if (aj_commands_concern(guard->policy, request.name)) {
        arguments = aj_exec_request_arguments(&request);
        rule = aj_commands_judge(guard->policy, request.name, arguments);
    }

    if (rule == NULL || aj_exec_request_will_miss(&request))
        aj_seccomp_listener_answer(guard->notifier, notification->id, AJ_CARRY_ON);
    else if (request.caller == guard->refused_caller && rule == guard->refused_rule &&
             g_get_monotonic_time() < guard->refused_until)
        aj_seccomp_listener_answer(guard->notifier, notification->id, EPERM);
    else
        decide(guard, notification->id, &request, arguments, rule);
}

void aj_command_rules_start(AjCommandRules *guard)
{
    aj_seccomp_listener_route(guard->notifier, SYS_execve, on_exec, guard);
    aj_seccomp_listener_route(guard->notifier, SYS_execveat, on_exec, guard);
}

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

struct AjCommandRules {
    AjDecider *decider;
    AjSeccompListener *listener;
    GPtrArray *attempts;

    /* The last refusal. A search through PATH repeats it for each further directory. */
    pid_t refused_caller;
    const AjRule *refused_rule;
    gint64 refused_until;
    gint64 silent_until; /* set after a write to a caller's standard error has stalled */
};

/* A call that a rule matches, and that has not been answered yet. */
typedef struct {
    AjCommandRules *rules;
    guint64 id;
    pid_t caller;
    AjPending *pending;
} Attempt;

static void write_to_caller(const Attempt *attempt, const char *line)
{
    g_autofree char *escaped = aj_text_escape(line);
    g_autofree char *text = g_strdup_printf("agentjail: %s\n", escaped);

    AjCommandRules *rules = attempt->rules;
    gint64 start = g_get_monotonic_time();

    if (start < rules->silent_until || !aj_io_timeout(TRUE))
        return;

    /* One try only: the refusal stands whether or not the caller can be told. */
    int stream = aj_caller_take_fd(attempt->caller, STDERR_FILENO);
    gboolean told = stream >= 0 && aj_seccomp_listener_still_waits(rules->listener, attempt->id) &&
                    poll(&(struct pollfd){ stream, POLLOUT, 0 }, 1, 0) > 0 &&
                    write(stream, text, strlen(text)) > 0;
    aj_fd_clear(&stream);
    aj_io_timeout(FALSE);
    if (!told && g_get_monotonic_time() - start > STALL_US)
        rules->silent_until = start + G_USEC_PER_SEC;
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

static void on_decided(const AjAction *action, AjAnswer answer, gpointer data)
{
    Attempt *attempt = data;
    AjCommandRules *rules = attempt->rules;

    if (answer.allowed) {
        aj_decide_record(rules->decider, action, answer);
    } else {
        g_autofree char *rule = aj_rule_describe(action->rule);
        g_autofree char *why = g_strdup_printf("'%s' was not run: the rule is %s%s",
                                               action->subject, rule, explain_no(answer.by));

        write_to_caller(attempt, why);
        rules->refused_caller = attempt->caller;
        rules->refused_rule = action->rule;
        rules->refused_until = g_get_monotonic_time() + PATH_SEARCH_US;
    }
    aj_seccomp_listener_answer(rules->listener, attempt->id, answer.allowed ? AJ_CARRY_ON : EPERM);
    g_ptr_array_remove_fast(rules->attempts, attempt);
}

static void decide(AjCommandRules *rules, guint64 id, const AjExecRequest *request,
                   char **arguments, const AjRule *rule)
{
    char program[AJ_PROGRAM_NAME_SIZE];
    g_autofree char *subject = aj_commands_subject(rule, request->name);
    g_autofree char *joined = g_strjoinv(" ", arguments);
    g_autofree char *whole = g_strjoin(" ", request->name, *joined == '\0' ? NULL : joined, NULL);
    g_autofree char *detail = aj_text_escape_short(whole, LONGEST_DETAIL);
    AjAction action = { AJ_SECTION_COMMANDS, rule, subject, program, .detail = detail,
                        .variant = whole };
    Attempt *attempt = g_new(Attempt, 1);

    *attempt = (Attempt){ rules, id, request->caller, NULL };
    g_ptr_array_add(rules->attempts, attempt);
    aj_caller_name(request->caller, program, sizeof program);
    if (subject != NULL) {
        aj_decide(rules->decider, &action, on_decided, attempt, &attempt->pending);
        return;
    }

    /* Written as a rule, this name could match other commands, so nobody is asked about it. */
    g_autofree char *shown = aj_text_escape_short(request->name, 64);
    AjAnswer answer = { .allowed = rule->verdict == AJ_VERDICT_ALLOW };

    action.subject = shown;
    action.cure = "no rule can name that program; give it a plain name";
    action.warning = "cannot be written in a profile";
    if (!answer.allowed)
        aj_decide_record(rules->decider, &action, answer);
    on_decided(&action, answer, attempt);
}

static void on_exec(const struct seccomp_notif *notification, gpointer data)
{
    AjCommandRules *rules = data;
    g_auto(AjExecRequest) request;
    g_auto(GStrv) arguments = NULL;
    const AjRule *rule = NULL;

    if (!aj_exec_request_read(notification, &request)) {
        /* A bad pointer gets the kernel's own EFAULT. Any other unreadable call is refused. */
        aj_seccomp_listener_answer(rules->listener, notification->id,
                                   errno == EFAULT ? EFAULT : EPERM);
        return;
    }

    if (aj_commands_concern(aj_decider_policy(rules->decider), request.name)) {
        arguments = aj_exec_request_arguments(&request);
        rule = aj_commands_judge(aj_decider_policy(rules->decider), request.name, arguments);
    }

    if (rule == NULL || aj_exec_request_will_miss(&request))
        aj_seccomp_listener_answer(rules->listener, notification->id, AJ_CARRY_ON);
    else if (request.caller == rules->refused_caller && rule == rules->refused_rule &&
             g_get_monotonic_time() < rules->refused_until)
        aj_seccomp_listener_answer(rules->listener, notification->id, EPERM);
    else
        decide(rules, notification->id, &request, arguments, rule);
}

static void attempt_free(gpointer attempt)
{
    aj_pending_cancel(&((Attempt *)attempt)->pending);
    g_free(attempt);
}

AjCommandRules *aj_command_rules_new(AjDecider *decider, AjSeccompListener *listener)
{
    AjCommandRules *rules = g_new(AjCommandRules, 1);

    *rules = (AjCommandRules){ decider, listener,
                               .attempts = g_ptr_array_new_with_free_func(attempt_free) };
    aj_seccomp_listener_route(listener, SYS_execve, on_exec, rules);
    aj_seccomp_listener_route(listener, SYS_execveat, on_exec, rules);
    return rules;
}

void aj_command_rules_free(AjCommandRules *rules)
{
    g_ptr_array_unref(rules->attempts);
    g_free(rules);
}

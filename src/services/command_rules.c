#include "services/command_rules.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "jail/caller.h"
#include "policy/commands.h"

enum {
    LONGEST_DETAIL = 200,
    /* Beyond these, the whole project is saved. Looking operands up holds up the main loop. */
    MAX_OPERANDS = 1024,
    MAX_LOOKUP_NS = 50 * 1000 * 1000,
    MAX_PARTIAL_WAITING = 16,
    /* A command that is killed while it waits for a checkpoint stays in the queue. */
    MAX_WAITING = 16384,
};

struct AjCommandRules {
    AjDecider *decider;
    AjCheckpointer *const *checkpointer;
    GPtrArray *destroying;
    guint waiting; /* for a checkpoint */
};

struct AjAttempt {
    AjCommandRules *rules;
    AjCommandJudged done;
    gpointer data;
    AjAttempt **handle; /* the caller's pointer to this; NULL once cancelled */
    AjPending *pending;
    char *destroyer;    /* the entry of checkpoints-before that matched, or NULL */
    GPtrArray *at_risk; /* real paths, or NULL for the whole project */
};

static void finish(AjAttempt *attempt, const char *refusal)
{
    if (attempt->handle != NULL) {
        *attempt->handle = NULL;
        attempt->done(refusal, attempt->data);
    }
    g_free(attempt->destroyer);
    g_clear_pointer(&attempt->at_risk, g_ptr_array_unref);
    g_free(attempt);
}

/* Resolves a path as the jail would, without following a link at its end. Sets errno on failure. */
static char *resolve_in_jail(int root, const char *directory, const char *operand)
{
    g_autofree char *path = g_strconcat(*operand == '/' ? "" : directory, "/", operand, NULL);
    struct open_how how = { .flags = O_PATH | O_NOFOLLOW | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
    aj_autofd int file = syscall(SYS_openat2, root, path, &how, sizeof how);
    g_autofree char *link = file < 0 ? NULL : aj_fd_path(file);

    return link == NULL ? NULL : g_file_read_link(link, NULL);
}

static gint64 read_cpu_time(void)
{
    struct timespec now = { 0 };

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return aj_nanoseconds(&now);
}

/* Returns the operands that exist in the project, or NULL if all of it may be at risk. */
static GPtrArray *find_at_risk(const AjCommand *command, const char *project)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) operands = aj_commands_list_operands(command->arguments);
    g_autofree char *root_link = g_strdup_printf("/proc/%d/root", command->process);
    g_autofree char *directory_link = g_strdup_printf("/proc/%d/cwd", command->process);
    g_autofree char *directory = g_file_read_link(directory_link, NULL);
    aj_autofd int root = open(root_link, O_PATH | O_CLOEXEC);
    gint64 limit = read_cpu_time() + MAX_LOOKUP_NS;

    if (command->is_cut_short || operands->len > MAX_OPERANDS || directory == NULL || root < 0)
        return NULL;
    for (guint i = 0; i < operands->len; i++) {
        if (read_cpu_time() > limit)
            return NULL;

        g_autofree char *real = resolve_in_jail(root, directory, operands->pdata[i]);
        if (real == NULL ? errno != ENOENT && errno != ENOTDIR
                         : aj_path_beneath(project, real) != NULL)
            return NULL;
        if (real != NULL && aj_path_beneath(real, project) != NULL)
            g_ptr_array_add(paths, g_steal_pointer(&real));
    }
    return g_steal_pointer(&paths);
}

static void on_saved(gpointer attempt)
{
    ((AjAttempt *)attempt)->rules->waiting--;
    finish(attempt, NULL);
}

static void carry_on(AjAttempt *attempt)
{
    AjCommandRules *rules = attempt->rules;
    AjCheckpointer *checkpointer = *rules->checkpointer;

    if (checkpointer == NULL || attempt->destroyer == NULL ||
        (attempt->at_risk != NULL && attempt->at_risk->len == 0)) {
        finish(attempt, NULL);
    } else if (rules->waiting == MAX_WAITING) {
        finish(attempt, "this command was not run: too many wait for a checkpoint; try it later");
    } else {
        if (++rules->waiting > MAX_PARTIAL_WAITING)
            g_clear_pointer(&attempt->at_risk, g_ptr_array_unref);
        aj_checkpointer_before_command(checkpointer, attempt->destroyer, attempt->at_risk, on_saved,
                                       attempt);
    }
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
    AjAttempt *attempt = data;

    if (answer.allowed) {
        aj_decide_record(attempt->rules->decider, action, answer);
        carry_on(attempt);
        return;
    }

    g_autofree char *rule = aj_rule_describe(action->rule);
    g_autofree char *why = g_strdup_printf("'%s' was not run: the rule is %s%s", action->subject,
                                           rule, explain_no(answer.by));
    g_autofree char *escaped = aj_text_escape(why);

    finish(attempt, escaped);
}

static void decide(AjAttempt *attempt, const AjCommand *command, const AjRule *rule)
{
    AjDecider *decider = attempt->rules->decider;
    char program[AJ_PROGRAM_NAME_SIZE];
    g_autofree char *subject = aj_commands_subject(rule, command->name);
    g_autofree char *joined = g_strjoinv(" ", command->arguments);
    g_autofree char *whole = g_strjoin(" ", command->name, *joined == '\0' ? NULL : joined, NULL);
    g_autofree char *detail = aj_text_escape_short(whole, LONGEST_DETAIL);
    AjAction action = { AJ_SECTION_COMMANDS, rule, subject, program, .detail = detail,
                        .variant = whole };

    aj_caller_name(command->starter != 0 ? command->starter : aj_caller_parent(command->process),
                   program, sizeof program);
    if (subject != NULL) {
        aj_decide(decider, &action, on_decided, attempt, &attempt->pending);
        return;
    }

    /* Written as a rule, this name could match other commands, so nobody is asked about it. */
    g_autofree char *shown = aj_text_escape_short(command->name, 64);
    AjAnswer answer = { .allowed = rule->verdict == AJ_VERDICT_ALLOW };

    action.subject = shown;
    action.cure = "no rule can name that program; give it a plain name";
    action.warning = "cannot be written in a profile";
    if (!answer.allowed)
        aj_decide_record(decider, &action, answer);
    on_decided(&action, answer, attempt);
}

void aj_command_rules_judge(AjCommandRules *rules, const AjCommand *command, AjCommandJudged done,
                            gpointer data, AjAttempt **handle)
{
    const AjPolicy *policy = aj_decider_policy(rules->decider);
    const AjRule *rule = aj_commands_judge(policy, command->name, command->arguments);
    AjAttempt *attempt = g_new(AjAttempt, 1);
    gboolean only_operands;

    *attempt = (AjAttempt){ rules, done, data, .handle = handle };
    *handle = attempt;
    attempt->destroyer =
        aj_commands_find_destroying(rules->destroying, command->name, command->arguments,
                                    command->is_cut_short, &only_operands);
    /* While a question is open, an operand that is missing now can appear. */
    if (only_operands && (rule == NULL || rule->verdict == AJ_VERDICT_ALLOW))
        attempt->at_risk = find_at_risk(command, policy->context->project);

    if (rule != NULL)
        decide(attempt, command, rule);
    else
        carry_on(attempt);
}

void aj_attempt_cancel(AjAttempt **handle)
{
    AjAttempt *attempt = g_steal_pointer(handle);

    if (attempt == NULL)
        return;
    attempt->handle = NULL;
    /* A checkpoint cannot be cancelled, so an attempt that waits for one is freed after it. */
    if (attempt->pending != NULL) {
        aj_pending_cancel(&attempt->pending);
        finish(attempt, NULL);
    }
}

gboolean aj_command_rules_concern(const AjCommandRules *rules, const char *name)
{
    for (guint i = 0; i < rules->destroying->len; i++)
        if (strcmp(((char **)rules->destroying->pdata[i])[0], name) == 0)
            return TRUE;
    return aj_commands_concern(aj_decider_policy(rules->decider), name);
}

gboolean aj_command_rules_always_pass(const AjCommandRules *rules, const AjCommand *command)
{
    if (aj_commands_concern(aj_decider_policy(rules->decider), command->name) ||
        !aj_commands_only_options_count(rules->destroying, command->name))
        return FALSE;

    g_autofree char *destroyer =
        aj_commands_find_destroying(rules->destroying, command->name, command->arguments,
                                    command->is_cut_short, &(gboolean){ FALSE });
    return destroyer == NULL;
}

AjCommandRules *aj_command_rules_new(AjDecider *decider, AjCheckpointer *const *checkpointer)
{
    AjCommandRules *rules = g_new(AjCommandRules, 1);

    *rules = (AjCommandRules){ decider, checkpointer,
                               aj_commands_list_destroying(aj_decider_policy(decider)), 0 };
    return rules;
}

void aj_command_rules_free(AjCommandRules *rules)
{
    g_ptr_array_unref(rules->destroying);
    g_free(rules);
}

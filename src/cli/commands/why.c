#include <stdio.h>

#include "cli/commands.h"
#include "cli/rule_json.h"
#include "cli/table.h"
#include "cli/view.h"
#include "common/error.h"
#include "common/hostname.h"
#include "common/interfaces.h"
#include "common/json.h"
#include "common/path.h"
#include "common/text.h"
#include "host/loopback.h"
#include "policy/clipboard.h"
#include "policy/commands.h"
#include "policy/expand.h"
#include "policy/network.h"

typedef struct {
    char *subject;
    AjVerdict verdict;
    const AjRule *rule;
    const char *reason;
} Answer;

/* The question is about the host's file, not about a private one at the same path. */
static gboolean ask_about_path(const AjView *view, const char *text, gboolean writing,
                               Answer *answer, GError **error)
{
    g_autofree char *expanded = NULL;
    g_autofree char *directory = g_get_current_dir();
    g_autoptr(AjResolver) resolver = aj_resolver_new();
    g_auto(AjResolved) place = { 0 };

    if (!aj_expand(text, view->policy->context, AJ_EXPAND_KEEP_UNSET, &expanded, error))
        return FALSE;

    g_autofree char *absolute =
        g_build_filename(*expanded == '/' ? "/" : directory, expanded, NULL);
    aj_resolve(resolver, absolute, &place);

    /* In a jail, git's config is a link to the jail's own copy. */
    if (place.links->len > 0 && aj_path_beneath(place.real, AJ_GIT_SCRATCH) != NULL) {
        g_free(place.real);
        place.real = g_strdup(((const AjLink *)place.links->pdata[place.links->len - 1])->path);
    }

    const AjReach *reach = aj_path_lookup_deepest(view->reach, place.real);
    gboolean allowed = writing ? reach->can_write : reach->can_read;
    *answer = (Answer){ g_strdup(place.real), allowed ? AJ_VERDICT_ALLOW : AJ_VERDICT_DENY,
                        reach->rule, reach->note };
    return TRUE;
}

static void ask_about_command(const AjPolicy *policy, const char *program, char **arguments,
                              Answer *answer)
{
    g_autofree char *name = g_path_get_basename(program);
    g_autofree char *joined = g_strjoinv(" ", arguments);

    answer->subject = g_strjoin(" ", program, *joined == '\0' ? NULL : joined, NULL);
    answer->rule = aj_commands_judge(policy, name, arguments);
    answer->verdict = answer->rule == NULL ? AJ_VERDICT_ALLOW : answer->rule->verdict;
    answer->reason = answer->rule == NULL ? "no rule is about it" : NULL;
}

static void ask_about_paste(const AjPolicy *policy, Answer *answer)
{
    answer->subject = g_strdup(AJ_CLIPBOARD_SERVICE);
    answer->rule = aj_clipboard_judge(policy);
    answer->verdict = answer->rule == NULL ? AJ_VERDICT_DENY : answer->rule->verdict;
    if (answer->rule == NULL)
        answer->reason = "no rule allows it; under [services], write clipboard = ask";
    else if (answer->verdict == AJ_VERDICT_ASK)
        answer->reason = "your paste key counts as a yes";
}

static AjDecision judge_destination(const AjPolicy *policy, const AjDestination *destination,
                                    const char **reason)
{
    AjEndpoint endpoint = { destination->address, destination->port };
    AjDecision decision = { AJ_VERDICT_DENY, NULL, AJ_ADDRESS_PUBLIC };

    if (destination->kind == AJ_HOST_LOCALHOST)
        decision = aj_network_judge_localhost(policy, endpoint.port);
    else if (destination->kind == AJ_HOST_NAME &&
             !aj_hostname_is_under(destination->name, "localhost"))
        decision = aj_network_judge_name(policy, destination->name, endpoint.port);
    else if (destination->kind == AJ_HOST_PREFIX && !aj_loopback_holds(&endpoint.address))
        decision = aj_network_judge_address(policy, &endpoint,
                                            aj_interfaces_have(&endpoint.address), NULL);

    if (decision.guarded == AJ_ADDRESS_LINK_LOCAL)
        *reason = "a link-local address needs a rule for that very address";
    else if (decision.guarded == AJ_ADDRESS_PRIVATE)
        *reason = "a private address needs an address rule, or 'allow private'";
    else if (decision.rule == NULL && destination->kind == AJ_HOST_LOCALHOST)
        *reason = "no rule opens the host's port; the jail reaches its own loopback";
    else if (decision.verdict != AJ_VERDICT_DENY && destination->kind == AJ_HOST_LOCALHOST)
        *reason = "if the host has a server on that port, and the jail has none";
    else if (decision.rule == NULL)
        *reason = "no rule matches";
    else if (decision.rule->verdict == AJ_VERDICT_ALLOW && destination->kind == AJ_HOST_NAME)
        *reason = "unless it resolves to a private or denied address";
    return decision;
}

static gboolean ask_about_destination(const AjPolicy *policy, const char *text, Answer *answer,
                                      GError **error)
{
    const AjRule *mode = aj_policy_setting(policy, AJ_SETTING_NETWORK);
    g_auto(AjDestination) destination = { 0 };

    if (!aj_destination_parse(text, TRUE, &destination, error))
        return FALSE;
    if (destination.kind == AJ_HOST_ANY || destination.kind == AJ_HOST_SUBDOMAINS ||
        destination.port == AJ_PORT_ANY ||
        (destination.kind == AJ_HOST_PREFIX && destination.bits < 128))
        return aj_fail(error, "'%s' is a pattern; ask about one host and port", text);

    if (destination.port == AJ_PORT_WEB)
        destination.port = 443;
    answer->subject = aj_destination_format(&destination);

    if (mode->number != AJ_NETWORK_ALLOWLIST) {
        answer->verdict = mode->number == AJ_NETWORK_HOST ? AJ_VERDICT_ALLOW : AJ_VERDICT_DENY;
        answer->rule = mode;
        return TRUE;
    }

    AjDecision decision = judge_destination(policy, &destination, &answer->reason);
    answer->verdict = decision.verdict;
    answer->rule = decision.rule;
    return TRUE;
}

static void print_answer(const char *action, const Answer *answer, gboolean as_json)
{
    if (!as_json) {
        g_autofree char *rule = answer->rule == NULL ? NULL : aj_rule_describe(answer->rule);
        const char *verdict = aj_verdict_name(answer->verdict);
        g_autofree char *heading = g_strconcat(verdict, ":", NULL);

        aj_print_row({ heading, aj_style_for_verdict(verdict) }, AJ_PLAIN(action),
                     AJ_PLAIN(answer->subject));
        if (rule != NULL)
            aj_print_row({ "  rule:", AJ_STYLE_FAINT }, AJ_PLAIN(rule));
        if (answer->reason != NULL)
            aj_print_row({ "  note:", AJ_STYLE_FAINT }, AJ_PLAIN(answer->reason));
        return;
    }

    g_autoptr(GString) json = g_string_new(NULL);
    aj_json_open(json, NULL, '{');
    aj_json_string(json, "action", action);
    aj_json_string(json, "subject", answer->subject);
    aj_json_string(json, "verdict", aj_verdict_name(answer->verdict));
    if (answer->rule != NULL)
        aj_rule_to_json(json, "rule", answer->rule);
    aj_json_string(json, "reason", answer->reason);
    aj_json_close(json, '}');
    puts(json->str);
}

static void suggest_request(const char *action, const char *subject)
{
    g_autofree char *quoted = g_shell_quote(subject);

    aj_say("to ask the user for it: agentjail request --reason WHY --%s %s",
           strcmp(action, "connect") == 0 ? "allow" : action, quoted);
}

static gboolean find_answer(const AjView *view, char **question, Answer *answer, GError **error)
{
    if (strcmp(question[0], "run") == 0)
        ask_about_command(view->policy, question[1], question + 2, answer);
    else if (strcmp(question[0], "paste") == 0)
        ask_about_paste(view->policy, answer);
    else if (strcmp(question[0], "connect") == 0
                 ? !ask_about_destination(view->policy, question[1], answer, error)
                 : !ask_about_path(view, question[1], strcmp(question[0], "write") == 0, answer,
                                   error))
        return FALSE;

    if (answer->verdict == AJ_VERDICT_ASK &&
        aj_policy_number(view->policy, AJ_SETTING_ASK) == AJ_ASK_NEVER) {
        answer->verdict = AJ_VERDICT_DENY;
        answer->reason = "questions are turned off";
    }
    return TRUE;
}

int aj_cli_why(AjArguments *arguments, GError **error)
{
    static const char *const actions[] = { "read", "write", "connect", "run", NULL };
    g_auto(AjInvocation) invocation = { .verdicts_only = TRUE };
    Answer answer = { 0 };

    aj_arguments_take_rest(arguments);

    guint count = arguments->words->len;
    g_ptr_array_add(arguments->words, NULL);
    char **question = (char **)arguments->words->pdata;
    gboolean is_paste = count == 1 && strcmp(question[0], "paste") == 0;
    if (!is_paste && (count < 2 || !g_strv_contains(actions, question[0]) ||
                      (count > 2 && strcmp(question[0], "run") != 0))) {
        aj_fail(error, "that is not a question; write: agentjail why read PATH, write PATH, "
                       "connect HOST:PORT, run COMMAND or paste");
        return AJ_EXIT_FAILED;
    }

    g_autoptr(AjView) view = aj_view_open(&invocation, arguments, NULL, error);
    if (view == NULL || !find_answer(view, question, &answer, error))
        return AJ_EXIT_FAILED;
    print_answer(question[0], &answer, arguments->json);
    if (answer.verdict == AJ_VERDICT_DENY && view->copy != NULL && !arguments->json &&
        strcmp(question[0], "run") != 0 && !is_paste)
        suggest_request(question[0], answer.subject);
    g_free(answer.subject);
    return answer.verdict == AJ_VERDICT_ALLOW ? 0 : answer.verdict == AJ_VERDICT_DENY ? 1 : 2;
}

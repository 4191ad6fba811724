#include "run/requests.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "decide/grants.h"
#include "decide/rate_limit.h"
#include "net/port_questions.h"
#include "plan/secret_files.h"
#include "protocol/message.h"
#include "run/grant_server.h"
#include "run/requested_rule.h"
#include "services/service.h"

enum {
    MAX_CLIENTS = 64,
    /* Each request makes the supervisor look at the host's files, so the jail must not set the
     * pace. */
    REQUEST_BURST = 30,
    LONGEST_REASON = 200,
    LONGEST_CAUSE = 400,
};

struct AjRequests {
    const AjRun *run;
    AjService *service;
    int policy_copy; /* -1 until it is asked for */
    guint idle;
};

typedef struct {
    AjClient client;
    AjRequestedRule *requested;
    GPtrArray *rules; /* holds only the requested rule */
    GString *cautions;
} Request;

static const AjRun *get_run(const Request *request)
{
    return ((const AjRequests *)request->client.service->data)->run;
}

/* Frees the request. */
static void reply(Request *request, const GError *error)
{
    if (error == NULL && request->requested->rule->verdict == AJ_VERDICT_PUBLISH)
        aj_grant_server_send_port(get_run(request), request->client.socket,
                                  request->requested->rule);
    aj_grant_server_reply(request->client.socket, error);
    aj_client_drop(&request->client);
}

static gboolean check_as_shown(const AjPlan *plan, gconstpointer request, GError **error)
{
    return aj_requested_rule_check_plan(((const Request *)request)->requested, plan, error);
}

static const char *explain_no(AjAnswer answer)
{
    if (g_strcmp0(answer.by, "nobody") == 0)
        return "nobody is there to answer";
    if (g_strcmp0(answer.by, "timeout") == 0)
        return "the user did not answer in time";
    if (g_strcmp0(answer.by, "limit") == 0)
        return "too many questions are open";
    return "the user said no";
}

static void on_decided(const AjAction *action, AjAnswer answer, gpointer data)
{
    Request *request = data;
    const AjRun *run = get_run(request);
    AjGrantTerms terms = { answer.by, answer.is_always, check_as_shown, request };
    g_autoptr(GError) error = NULL;

    if (!answer.allowed) {
        aj_fail(&error, "not granted, since %s; %s", explain_no(answer), action->cure);
    } else if (!answer.is_always &&
               aj_requested_rule_is_in_force(request->requested, run->context.plan)) {
        aj_decide_record(run->decider, action, answer);
    } else if (!aj_grants_add(run->decider->grants, request->rules, &terms, &error)) {
        aj_decide_forbid(run->decider, *action, error->message, answer.by);
    } else {
        aj_decide_record(run->decider, action, answer);
        aj_grant_server_send_notes(run, request->client.socket, NULL);
    }
    if (error == NULL && request->requested->path != NULL) {
        g_autofree char *note = g_strdup_printf("granted: %s", request->requested->option);

        aj_grant_server_send_note(request->client.socket, note);
    }
    reply(request, error);
}

/* The user must hear what a start would warn of before they answer. */
static gboolean collect_cautions(const AjPlan *plan, gconstpointer data, GError **error)
{
    const Request *request = data;

    for (guint i = 0; i < plan->warnings->len; i++)
        g_string_append_printf(request->cautions, "Warning: %s. ",
                               (const char *)plan->warnings->pdata[i]);
    return check_as_shown(plan, request, error);
}

/* Secret files are found by their names only in the project and in granted checkouts. */
static gboolean is_unsearched_directory(const char *path, const AjPlan *plan)
{
    const char *project = plan->policy->context->project;
    g_autofree char *entry = g_build_filename(path, ".env", NULL);
    g_autofree char *checkout = aj_find_checkout(entry, project);

    return S_ISDIR(aj_tree_look(path).st_mode) && aj_path_beneath(path, project) == NULL &&
           (checkout == NULL || aj_path_beneath(plan->files->home, checkout) != NULL);
}

static void caution_of_rules(Request *request, const AjPlan *plan)
{
    const char *path = request->requested->path;
    const AjGrant *grant = path == NULL ? NULL : aj_file_map_lookup(plan->files, path);

    if (grant != NULL && (grant->verdict == AJ_VERDICT_HIDE ||
                          grant->verdict == AJ_VERDICT_REDACT || grant->is_login))
        g_string_append(request->cautions,
                        "Warning: a rule keeps this from the jail as a secret. ");
    if (grant != NULL && grant->verdict == AJ_VERDICT_PROTECT)
        g_string_append(request->cautions, "Warning: a rule protects this; a jail that can change "
                                           "it may get to run code outside. ");
    if (path != NULL && is_unsearched_directory(path, plan))
        g_string_append(request->cautions, "Warning: this is no git checkout, so the jail can read "
                                           "any .env file or key beneath it. ");
    if (request->requested->takes_host_value)
        g_string_append(request->cautions,
                        "Warning: this would also send your variable of that name, so a yes is "
                        "refused; if you mean it, use agentjail grant. ");
}

/* A run of blanks could wrap the rest onto a line of its own, where it would pass for ours. */
static char *format_reason(const char *reason)
{
    g_autofree char *escaped = aj_text_escape(reason);
    g_autoptr(GRegex) blanks =
        g_regex_new("([\\p{Z}\\x{115f}\\x{1160}\\x{2800}\\x{3164}\\x{ffa0}]\\p{M}*)+", 0, 0, NULL);
    g_autofree char *squeezed = g_regex_replace_literal(blanks, escaped, -1, 0, " ", 0, NULL);

    return aj_text_escape_short(squeezed, LONGEST_REASON);
}

static AjAction describe(const char *subject, AjSection section)
{
    static const AjRule ask = { .verdict = AJ_VERDICT_ASK, .origin.file = "agentjail request" };

    return (AjAction){ section, &ask, subject, .event = "request", .is_grant = TRUE };
}

static void ask(Request *request, const char *reason)
{
    const AjRun *run = get_run(request);
    const AjRequestedRule *requested = request->requested;
    g_autofree char *subject = aj_text_escape(requested->option);
    g_autofree char *cure =
        g_strdup_printf("the user can run: agentjail grant --run %s %s", run->id, subject);
    g_autofree char *cautions = aj_text_escape_short(request->cautions->str, 600);
    g_autofree char *shown_reason = format_reason(reason);
    g_autofree char *detail = g_strconcat(
        cautions, *reason == '\0' ? "no reason that it gives" : "its own reason: ", shown_reason,
        NULL);
    AjAction action = describe(subject, requested->rule->section);

    action.cure = cure;
    action.detail = detail;
    if (requested->rule->verdict == AJ_VERDICT_PUBLISH)
        aj_port_questions_defer(aj_ports_questions(request->client.service->ports),
                                requested->rule->number, G_MAXINT);
    aj_decide(run->decider, &action, on_decided, request, &request->client.pending);
}

static gboolean prepare(Request *request, const AjGrantMessage *message, GError **error)
{
    const AjRun *run = get_run(request);
    const AjPlan *plan = run->context.plan;
    AjGrantTerms terms = { .check = collect_cautions, .data = request };

    /* An unattended jail must not learn from the errors below which paths exist. */
    if (aj_policy_number(plan->policy, AJ_SETTING_ASK) == AJ_ASK_NEVER)
        return aj_fail(error, "not granted, since questions are turned off; the user can run "
                              "agentjail grant");
    if (!aj_rate_limit_take(&request->client.service->rate_clock, REQUEST_BURST))
        return aj_fail(error, "too many requests at once; wait a few seconds");
    if ((request->requested = aj_requested_rule_new(&run->context, message, error)) == NULL)
        return FALSE;

    request->rules = g_ptr_array_new();
    request->cautions = g_string_new(NULL);
    g_ptr_array_add(request->rules, request->requested->rule);
    caution_of_rules(request, plan);
    /* A secret is not tried, since the error could tell what is in the user's environment. */
    return request->requested->rule->section == AJ_SECTION_SECRETS ||
           aj_requested_rule_is_in_force(request->requested, plan) ||
           aj_grants_try(run->decider->grants, request->rules, &terms, error);
}

static void serve_request(Request *request, AjGrantMessage *message)
{
    const AjRun *run = get_run(request);
    g_autoptr(GError) error = NULL;

    message->subject[sizeof message->subject - 1] = '\0';
    message->value[sizeof message->value - 1] = '\0';
    message->reason[sizeof message->reason - 1] = '\0';
    if (!prepare(request, message, &error)) {
        g_autofree char *cause = aj_text_escape_short(error->message, LONGEST_CAUSE);
        AjAction action = { .subject = "a request", .event = "request", .reason = cause };

        /* The cause quotes the jail, which must not fill the summary or write its advice. */
        aj_decide_forbid(run->decider, action, "it was not put to you; agentjail log says why",
                         NULL);
        reply(request, error);
    } else if (aj_requested_rule_is_in_force(request->requested, run->context.plan)) {
        reply(request, NULL);
    } else {
        ask(request, message->reason);
    }
}

/* One sealed file serves every asker, so that asking often takes none of the host's memory. */
static int make_policy_copy(const AjRun *run)
{
    g_autoptr(GString) text = run->request->copy_policy(run->context.plan, run->request->inputs);
    aj_autofd int fd = memfd_create("policy", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    return fd >= 0 && aj_fd_write_all(fd, text->str, text->len) &&
                   fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) == 0
               ? aj_fd_steal(&fd)
               : -1;
}

static gboolean on_message(int socket, G_GNUC_UNUSED GIOCondition condition, gpointer data)
{
    Request *request = data;
    AjRequests *requests = request->client.service->data;
    AjGrantMessage message;
    gboolean is_whole = aj_service_receive(socket, &message, sizeof message) == sizeof message;

    request->client.watch = 0;
    if (is_whole && message.kind == AJ_ASK_FOR_GRANT) {
        serve_request(request, &message);
        return G_SOURCE_REMOVE;
    }
    if (is_whole && requests->policy_copy < 0)
        requests->policy_copy = make_policy_copy(requests->run);
    if (is_whole)
        aj_message_send(socket, "", 1, requests->policy_copy, MSG_DONTWAIT);
    aj_client_drop(&request->client);
    return G_SOURCE_REMOVE;
}

static void start(AjClient *client)
{
    client->watch = g_unix_fd_add(client->socket, G_IO_IN, on_message, client);
}

static void stop(AjClient *client)
{
    Request *request = (Request *)client;

    g_clear_pointer(&request->requested, aj_requested_rule_free);
    g_clear_pointer(&request->rules, g_ptr_array_unref);
    if (request->cautions != NULL)
        g_string_free(request->cautions, TRUE);
}

/* Closing a question drops its clients, so this closes one at a time. */
static gboolean close_needless_question(gpointer data)
{
    AjRequests *requests = data;
    const GPtrArray *clients = requests->service->clients;

    for (guint i = 0; i < clients->len; i++) {
        const Request *request = clients->pdata[i];

        if (request->client.pending == NULL ||
            !aj_requested_rule_is_in_force(request->requested, requests->run->context.plan))
            continue;

        guint before = clients->len;
        g_autofree char *subject = aj_text_escape(request->requested->option);
        AjQuery query = { request->requested->rule->section, subject, .is_grant = TRUE };

        aj_questions_withdraw(requests->run->decider->questions, &query,
                              (AjAnswer){ .allowed = TRUE, .by = "cli" });
        if (clients->len < before)
            return G_SOURCE_CONTINUE;
    }
    requests->idle = 0;
    return G_SOURCE_REMOVE;
}

void aj_requests_follow(AjRequests *requests)
{
    aj_fd_clear(&requests->policy_copy);
    /* Later, since the change may still fail. */
    if (requests->idle == 0)
        requests->idle = g_idle_add(close_needless_question, requests);
}

AjRequests *aj_requests_new(const AjRun *run, AjPorts *ports, int listener)
{
    static const AjServiceClass class = { MAX_CLIENTS, sizeof(Request), start, stop };
    AjRequests *requests = g_new(AjRequests, 1);

    *requests = (AjRequests){ run, aj_service_new(&class, run->decider, ports, listener),
                              .policy_copy = -1 };
    requests->service->data = requests;
    return requests;
}

void aj_requests_free(AjRequests *requests)
{
    g_clear_handle_id(&requests->idle, g_source_remove);
    aj_service_free(requests->service);
    aj_fd_clear(&requests->policy_copy);
    g_free(requests);
}

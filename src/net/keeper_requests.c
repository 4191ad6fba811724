#include "net/keeper_requests.h"

#include "common/text.h"
#include "net/credentials.h"
#include "policy/http.h"

enum {
    LONGEST_SUBJECT = 200,
};

typedef struct {
    AjKeeperRequests *all;
    guint32 id;
    gboolean is_graphql;
    gboolean is_credential;
    gboolean wants_tokens;
    AjPending *pending;
} Request;

static void request_free(gpointer request)
{
    aj_pending_cancel(&((Request *)request)->pending);
    g_free(request);
}

void aj_keeper_requests_init(AjKeeperRequests *requests, const AjSecrets *secrets,
                             AjDecider *decider, AjChannel *channel)
{
    *requests = (AjKeeperRequests){ secrets, decider, channel,
                                    g_ptr_array_new_with_free_func(request_free) };
}

void aj_keeper_requests_clear(AjKeeperRequests *requests)
{
    g_clear_pointer(&requests->waiting, g_ptr_array_unref);
}

static char *explain_refusal(const Request *request, const AjAction *action)
{
    if (request->is_credential)
        return g_strdup_printf("that credential is not this run's own; %s", action->cure);
    if (action->rule == NULL)
        return g_strdup_printf("the request's GraphQL cannot be read; send plain JSON, or, %s",
                               action->cure);

    g_autofree char *shown = aj_rule_describe(action->rule);
    return g_strdup_printf("refused by the rule %s", shown);
}

/* `refusal` is "" to allow the request. `credential` is "" to leave it as it is. */
static void send_verdict(const Request *request, const char *refusal, const char *credential)
{
    AjKeeperMessage verdict = { .kind = AJ_KEEPER_VERDICT,
                                .request = request->id,
                                .is_graphql = request->is_graphql,
                                .wants_tokens = request->wants_tokens };

    if (g_strlcpy(verdict.credential, credential, sizeof verdict.credential) >=
        sizeof verdict.credential)
        refusal =
            "the secret is too long for a header; pass it with --env, or its file with --read";
    g_strlcpy(verdict.text, refusal, sizeof verdict.text);
    aj_channel_send(request->all->channel, &verdict, -1);
}

static void on_decided(const AjAction *action, AjAnswer answer, gpointer data)
{
    Request *request = data;
    g_autofree char *refusal = answer.allowed ? g_strdup("") : explain_refusal(request, action);

    if (answer.allowed)
        aj_decide_record(request->all->decider, action, answer);
    send_verdict(request, refusal, "");
    g_ptr_array_remove_fast(request->all->waiting, request);
}

static void decide(const Request *asked, const AjConnection *connection, AjAction action)
{
    /* Two requests to one path may differ in their bodies, so "allow once" is never shared. */
    g_autofree char *variant = g_strdup_printf("%u %u", connection->id, asked->id);
    Request *request = g_memdup2(asked, sizeof *asked);

    action.section = AJ_SECTION_HTTP;
    action.program = connection->dial.program;
    action.variant = variant;
    g_ptr_array_add(asked->all->waiting, request);
    aj_decide(asked->all->decider, &action, on_decided, request, &request->pending);
}

/* Where a server's token endpoint is not known, any form may be for it. */
static gboolean wants_tokens(const AjSecrets *secrets, const AjConnection *connection,
                             const AjKeeperMessage *message)
{
    const AjLogin *login = aj_secrets_find_login(secrets, connection, message->text);

    return login != NULL && *message->mutation == '\0' &&
           (message->is_form ||
            aj_secrets_find_endpoint(secrets, login, connection, message->text)->path != NULL);
}

void aj_keeper_requests_judge(AjKeeperRequests *requests, const AjConnection *connection,
                              const AjKeeperMessage *message)
{
    const AjPolicy *policy = aj_decider_policy(requests->decider);
    const char *host = connection->name != NULL ? connection->name : "";
    guint16 port = connection->dial.destination.port;
    const char *path = message->text;
    const char *mutation = *message->mutation != '\0' ? message->mutation : NULL;
    const AjRule *rule = mutation != NULL
                             ? aj_http_judge_mutation(policy, mutation, host, port, path)
                             : aj_http_judge(policy, message->method, host, port, path);
    Request asked = { requests, message->request,
                      .is_graphql = aj_http_is_graphql(policy, host, port, path),
                      .wants_tokens = wants_tokens(requests->secrets, connection, message) };

    /* What cannot be read may hold any mutation, so only a rule can let it pass. */
    if (rule == NULL && g_strcmp0(mutation, AJ_KEEPER_UNREADABLE) != 0) {
        send_verdict(&asked, "", "");
        return;
    }

    g_autofree char *whole = mutation != NULL
                                 ? g_strconcat("MUTATION ", host, path, " ", mutation, NULL)
                                 : g_strconcat(message->method, " ", host, path, NULL);
    g_autofree char *subject = aj_text_escape_short(whole, LONGEST_SUBJECT);

    decide(&asked, connection,
           (AjAction){ .rule = rule,
                       .subject = subject,
                       .rule_subject = rule != NULL ? rule->subject : NULL,
                       .detail = subject });
}

static void ask_about_foreign(const Request *asked, const AjConnection *connection,
                              const AjKeeperMessage *message)
{
    static const AjRule by_default = { AJ_SECTION_HTTP, "CREDENTIAL", AJ_VERDICT_ASK,
                                       .origin.file = "api-hosts" };
    guint16 port = connection->dial.destination.port;
    g_autofree char *fingerprint = aj_credential_fingerprint(message->credential);
    const AjRule *rule = aj_http_judge_credential(aj_decider_policy(asked->all->decider),
                                                  fingerprint, connection->name, port);
    g_autofree char *subject = aj_http_credential_subject(fingerprint, connection->name, port);

    decide(asked, connection,
           (AjAction){ .rule = rule != NULL ? rule : &by_default,
                       .subject = subject,
                       .detail = "a key or login that is not this run's own, so what it sends may "
                                 "reach somebody else's account" });
}

void aj_keeper_requests_judge_credential(AjKeeperRequests *requests, const AjConnection *connection,
                                         const AjKeeperMessage *message)
{
    Request asked = { requests, message->request, .is_credential = TRUE };

    if (aj_secrets_is_api_host(requests->secrets, connection) &&
        aj_credential_is_foreign(requests->secrets, requests->decider->run->plan, message)) {
        ask_about_foreign(&asked, connection, message);
        return;
    }

    g_autofree char *real =
        aj_credential_swap(requests->secrets, connection, message, requests->decider->summary);
    send_verdict(&asked, "", real != NULL ? real : "");
}

#include "helpers/keeper/admission.h"

#include "common/text.h"
#include "helpers/http/http1.h"
#include "helpers/keeper/credentials.h"
#include "helpers/keeper/graphql.h"
#include "helpers/keeper/request_policy.h"

void aj_admission_clear(AjAdmission *admission)
{
    aj_inquiry_clear(&admission->inquiry);
    aj_http_request_clear(&admission->request);
    g_clear_pointer(&admission->mutations, g_ptr_array_unref);
    g_clear_pointer(&admission->credentials, g_array_unref);
    g_free(admission->refusal);
}

static void refuse(AjAdmission *admission, const char *status, const char *why)
{
    admission->state = AJ_ADMISSION_REFUSED;
    g_strlcpy(admission->status, status, sizeof admission->status);
    admission->type = AJ_ADMISSION_TEXT;
    admission->refusal = g_strdup_printf("agentjail: %s\n", why);
}

static void fail(AjAdmission *admission, const char *status, const char *why)
{
    aj_uplink_tell(AJ_KEEPER_PROBLEM, admission->session->order.id, why);
    refuse(admission, status, why);
}

/* The keeper holds no secret. It asks about each credential, and the last step is to get them. */
static void ask_credential_or_allow(AjAdmission *admission)
{
    const AjHttpRequest *request = &admission->request;
    const AjSession *session = admission->session;

    if (admission->credentials == NULL)
        admission->credentials = aj_credentials_find(request, session->order.header);
    if (admission->credentials->len == 0) {
        admission->state = AJ_ADMISSION_ALLOWED;
        return;
    }

    const AjCredential *credential = &g_array_index(admission->credentials, AjCredential, 0);
    AjKeeperMessage message = { .kind = AJ_KEEPER_CREDENTIAL,
                                .id = session->order.id,
                                .is_tls = session->client.tls != NULL,
                                .place = credential->place };

    if (g_strlcpy(message.credential, credential->text, sizeof message.credential) >=
        sizeof message.credential) {
        fail(admission, "431 Request Header Fields Too Large",
             "a credential in the request is past the limit of 8 KiB");
        return;
    }
    if (credential->place == AJ_CREDENTIAL_NAMED_HEADER)
        g_strlcpy(message.header, request->names->pdata[credential->header], sizeof message.header);
    if (session->order.has_rules)
        g_strlcpy(message.text, request->path, sizeof message.text);
    admission->state = AJ_ADMISSION_WAITS;
    aj_inquiry_send(&admission->inquiry, &message);
}

static void take_credential(AjAdmission *admission, const char *real)
{
    if (*real != '\0')
        aj_credential_replace(&admission->request,
                              &g_array_index(admission->credentials, AjCredential, 0), real);
    g_array_remove_index(admission->credentials, 0);
    ask_credential_or_allow(admission);
}

/* `mutation` is "" to ask about the request itself. */
static void ask(AjAdmission *admission, const char *mutation)
{
    const AjHttpRequest *request = &admission->request;
    AjKeeperMessage message = { .kind = AJ_KEEPER_REQUEST, .id = admission->session->order.id };
    const char *type;

    aj_http_find_header(request, "content-type", &type);
    message.is_form = strcasestr(type, "x-www-form-urlencoded") != NULL;
    if (g_strlcpy(message.method, request->method, sizeof message.method) >=
            sizeof message.method ||
        g_strlcpy(message.text, request->path, sizeof message.text) >= sizeof message.text ||
        g_strlcpy(message.mutation, mutation, sizeof message.mutation) >= sizeof message.mutation) {
        refuse(admission, "403 Forbidden",
               "the request's method, path or mutation is too long to be judged");
        return;
    }
    admission->state = AJ_ADMISSION_WAITS;
    aj_inquiry_send(&admission->inquiry, &message);
}

static void ask_next(AjAdmission *admission)
{
    if (admission->mutations == NULL || admission->mutations->len == 0) {
        ask_credential_or_allow(admission);
        return;
    }

    g_autofree char *mutation = g_ptr_array_steal_index(admission->mutations, 0);
    ask(admission, mutation);
}

void aj_admission_begin(AjAdmission *admission, const AjSession *session, const GString *head,
                        int wake)
{
    const AjKeeperMessage *order = &session->order;
    AjHttpRequest *request = &admission->request;
    g_autoptr(GError) error = NULL;

    *admission = (AjAdmission){ .session = session, .inquiry.wake = wake };
    if (head->len > AJ_ADMISSION_MAX_HEAD)
        fail(admission, "431 Request Header Fields Too Large",
             "the request's headers are past the limit of 64 KiB");
    else if (!aj_http1_parse(head->str, head->len, request, &error) ||
             !aj_http_request_check(request, order->text, order->port, &error) ||
             (order->has_rules && !aj_http_request_normalize(request, &error)))
        fail(admission, "400 Bad Request", error->message);
    else if (order->has_rules)
        ask(admission, "");
    else
        ask_credential_or_allow(admission);
}

static void hand_over(AjAdmission *admission, const GString *body)
{
    AjKeeperMessage message = { .kind = AJ_KEEPER_TOKENS, .id = admission->session->order.id };
    g_autoptr(GString) whole = g_string_new(NULL);

    aj_http1_format(&admission->request, "", "", whole);
    g_string_append_len(whole, body->str, (gssize)body->len);
    if (whole->len < sizeof message.credential && strlen(whole->str) == whole->len)
        g_strlcpy(message.credential, whole->str, sizeof message.credential);
    g_strlcpy(message.text, admission->request.path, sizeof message.text);
    admission->state = AJ_ADMISSION_WAITS;
    aj_inquiry_send(&admission->inquiry, &message);
}

static void take_answer(AjAdmission *admission, const char *answer)
{
    admission->state = AJ_ADMISSION_REFUSED;
    g_snprintf(admission->status, sizeof admission->status, "%.3s %s", answer,
               *answer == '2' ? "OK" : "Error");
    admission->type = "application/json";
    admission->refusal = g_strdup(answer + strlen("200 "));
}

static void take_rules_verdict(AjAdmission *admission, const AjKeeperMessage *verdict)
{
    admission->wants_tokens = verdict->wants_tokens;
    admission->is_graphql |= verdict->is_graphql;
    if (admission->wants_tokens || (admission->is_graphql && admission->mutations == NULL))
        admission->state = AJ_ADMISSION_NEEDS_BODY;
    else
        ask_next(admission);
}

void aj_admission_take_verdict(AjAdmission *admission, gboolean blocks)
{
    g_autofree AjKeeperMessage *verdict = aj_inquiry_receive(&admission->inquiry, blocks);

    if (verdict == NULL)
        return;
    if (*verdict->text != '\0')
        refuse(admission, "403 Forbidden", verdict->text);
    else if (admission->credentials != NULL)
        take_credential(admission, verdict->credential);
    else if (admission->wants_tokens && aj_text_matches("(?s)[2-5]\\d\\d .*", verdict->credential))
        take_answer(admission, verdict->credential);
    else
        take_rules_verdict(admission, verdict);
}

void aj_admission_take_body(AjAdmission *admission, const GString *body)
{
    if (admission->wants_tokens) {
        hand_over(admission, body);
        return;
    }
    if (body->len < AJ_ADMISSION_MAX_BODY)
        admission->mutations = aj_graphql_list_mutations(&admission->request, body->str, body->len);
    if (admission->mutations == NULL) {
        admission->mutations = g_ptr_array_new_with_free_func(g_free);
        g_ptr_array_add(admission->mutations, g_strdup(AJ_KEEPER_UNREADABLE));
    }
    ask_next(admission);
}

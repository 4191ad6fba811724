#include "protocol/parse_client.h"

#include <poll.h>

#include "common/error.h"
#include "protocol/helper.h"
#include "protocol/request.h"

enum {
    /* The limits on the time and on the answer's size grow with the question's size. */
    BASE_TIMEOUT_MS = 10000,
    BYTES_PER_MS = 1024,
    BASE_ANSWER_BYTES = 1 << 20,
    ANSWER_BYTES_PER_BYTE = 16,
    MAX_ANSWER_BYTES = 1 << 30,
};

static AjRequester helper;
static GError *first_failure;

/* As a destructor, it also reaps the helper at exit. */
__attribute__((destructor)) void aj_parse_stop(void)
{
    aj_request_stop(&helper);
}

static gboolean ensure_running(GError **error)
{
    /* An idle helper sends nothing, so a readable socket means that it has died or misbehaves. */
    if (helper.pid != 0 && poll(&(struct pollfd){ helper.channel, POLLIN, 0 }, 1, 0) == 0)
        return TRUE;

    aj_parse_stop();
    return aj_request_start(&helper, AJ_PARSE_NAME, NULL, 0, error);
}

static GStrv ask(AjRequester *requester, AjParseKind kind, const void *input, gsize length,
                 const char *const *arguments, GError **error)
{
    GVariant *bytes =
        g_variant_new_from_data(G_VARIANT_TYPE_BYTESTRING, input, length, TRUE, NULL, NULL);
    GVariant *strings = g_variant_new_bytestring_array(arguments, arguments == NULL ? 0 : -1);
    GVariant *question = g_variant_new("(@ay@aay)", bytes, strings);
    gsize size = g_variant_get_size(question);
    AjRequest request = {
        .kind = kind,
        .question = question,
        .answer_type = AJ_PARSE_ANSWER_TYPE,
        .max_answer_bytes = MIN(BASE_ANSWER_BYTES + ANSWER_BYTES_PER_BYTE * size, MAX_ANSWER_BYTES),
        .timeout_ms = BASE_TIMEOUT_MS + (int)(size / BYTES_PER_MS),
    };
    g_autoptr(GVariant) answer = aj_request_send(requester, &request, error);
    g_autoptr(GVariant) list = answer == NULL ? NULL : g_variant_get_maybe(answer);

    return list == NULL ? NULL : g_variant_dup_bytestring_array(list, NULL);
}

GStrv aj_parse(AjParseKind kind, const void *input, gsize length, const char *const *arguments)
{
    GError **error = first_failure == NULL ? &first_failure : NULL;

    return ensure_running(error) ? ask(&helper, kind, input, length, arguments, error) : NULL;
}

GStrv aj_parse_apart(AjParseKind kind, const GString *input, GStrv arguments, GError **error)
{
    AjRequester own = { 0 };

    if (!aj_request_start(&own, AJ_PARSE_NAME, NULL, 0, error))
        return NULL;

    GStrv answer = ask(&own, kind, input->str, input->len, (const char *const *)arguments, error);

    aj_request_stop(&own);
    return answer;
}

void aj_parse_reject(void)
{
    aj_parse_stop();
    if (first_failure == NULL)
        aj_fail(&first_failure, AJ_PARSE_NAME " gave a malformed answer");
}

gboolean aj_parse_check(GError **error)
{
    if (first_failure == NULL)
        return TRUE;
    g_propagate_error(error, g_steal_pointer(&first_failure));
    return FALSE;
}

void aj_parse_disown(void)
{
    helper = (AjRequester){ 0 };
    g_clear_error(&first_failure);
}

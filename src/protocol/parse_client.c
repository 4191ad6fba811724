#include "protocol/parse_client.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/error.h"
#include "protocol/helper.h"
#include "protocol/request.h"

enum {
    /* The time and the answer's size are bounded by a base, and by more for a long question. */
    BASE_TIMEOUT_MS = 10000,
    BYTES_PER_MS = 1024,
    BASE_ANSWER_BYTES = 1 << 20,
    ANSWER_BYTES_PER_BYTE = 16,
    MAX_ANSWER_BYTES = 1 << 30,
};

static AjRequester helper;
static pid_t owner; /* the process that started the helper */
static GError *first_failure;

/* A forked child leaves its parent's helper alone. It may have reused the descriptors' numbers. */
static void forget_if_forked(void)
{
    if (owner != getpid())
        helper = (AjRequester){ 0 };
}

static void stop(void)
{
    forget_if_forked();
    aj_request_stop(&helper);
}

static gboolean ensure_running(GError **error)
{
    forget_if_forked();
    /* An idle helper sends nothing, so a readable socket means that it has died or misbehaves. */
    if (helper.pid != 0 && poll(&(struct pollfd){ helper.channel, POLLIN, 0 }, 1, 0) == 0)
        return TRUE;

    stop();
    if (owner == 0)
        atexit(stop);
    owner = getpid();
    return aj_request_start(&helper, AJ_PARSE_NAME, NULL, 0, error);
}

static GVariant *ask(AjParseKind kind, GVariant *question, GError **error)
{
    gsize size = g_variant_get_size(question);
    AjRequest request = {
        .kind = kind,
        .question = question,
        .answer_type = AJ_PARSE_ANSWER_TYPE,
        .max_answer_bytes = MIN(BASE_ANSWER_BYTES + ANSWER_BYTES_PER_BYTE * size, MAX_ANSWER_BYTES),
        .timeout_ms = BASE_TIMEOUT_MS + (int)(size / BYTES_PER_MS),
    };

    return aj_request_send(&helper, &request, error);
}

GStrv aj_parse(AjParseKind kind, const void *input, gsize length, const char *const *arguments)
{
    GError **error = first_failure == NULL ? &first_failure : NULL;

    if (!ensure_running(error))
        return NULL;

    GVariant *bytes =
        g_variant_new_from_data(G_VARIANT_TYPE_BYTESTRING, input, length, TRUE, NULL, NULL);
    GVariant *strings = g_variant_new_bytestring_array(arguments, arguments == NULL ? 0 : -1);
    g_autoptr(GVariant) answer = ask(kind, g_variant_new("(@ay@aay)", bytes, strings), error);
    g_autoptr(GVariant) list = answer == NULL ? NULL : g_variant_get_maybe(answer);

    return list == NULL ? NULL : g_variant_dup_bytestring_array(list, NULL);
}

void aj_parse_reject(void)
{
    stop();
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

#include "protocol/request.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/process.h"
#include "protocol/helper.h"

typedef struct {
    guint32 kind;
    char failure[252]; /* in a reply; empty on success */
} Message;

static GVariant *read_variant(int memory, const char *type, gsize limit)
{
    GString *data = lseek(memory, 0, SEEK_SET) == 0 ? aj_fd_read_all(memory, limit) : NULL;
    g_autoptr(GBytes) bytes = data == NULL ? NULL : g_string_free_to_bytes(data);

    return bytes == NULL
               ? NULL
               : g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(type), bytes, FALSE));
}

static gboolean send_message(const AjRequester *requester, guint32 kind, int fd, GError **error)
{
    return aj_helper_send(requester->channel, &(Message){ .kind = kind }, sizeof(Message), fd) ||
           aj_fail_errno(error, "cannot give %s its order", requester->name);
}

gboolean aj_request_start(AjRequester *requester, const char *name, const int *directories,
                          gsize count, GError **error)
{
    g_autofree char *program = aj_process_find_helper(name, error);

    requester->name = name;
    requester->channel =
        program == NULL ? -1 : aj_helper_spawn(program, NULL, &requester->pid, error);
    if (requester->channel < 0)
        return FALSE;

    requester->memory = memfd_create(name, MFD_CLOEXEC);
    gboolean ok =
        requester->memory >= 0 || aj_fail_errno(error, "cannot make a file in memory for %s", name);

    for (gsize i = 0; ok && i < count; i++)
        ok = send_message(requester, 0, directories[i], error);
    if (!ok)
        aj_request_stop(requester);
    return ok;
}

void aj_request_stop(AjRequester *requester)
{
    if (requester->pid == 0)
        return;
    aj_helper_kill(&requester->pid);
    aj_fd_clear(&requester->channel);
    aj_fd_clear(&requester->memory);
}

static gboolean await_reply(const AjRequester *requester, int timeout_ms, GError **error)
{
    Message reply;

    if (!aj_helper_await(requester->channel, &reply, sizeof reply, timeout_ms))
        return aj_fail(error, "%s gave no answer", requester->name);
    return *reply.failure == '\0' || aj_fail(error, "%s failed: %.*s", requester->name,
                                             (int)sizeof reply.failure, reply.failure);
}

static GVariant *exchange(const AjRequester *requester, const AjRequest *request, GError **error)
{
    if (!aj_fd_put_variant(requester->memory, g_variant_new_variant(request->question))) {
        aj_fail_errno(error, "cannot hand a file to %s", requester->name);
        return NULL;
    }
    if (!send_message(requester, request->kind, requester->memory, error) ||
        !await_reply(requester, request->timeout_ms, error))
        return NULL;

    g_autoptr(GVariant) answer =
        read_variant(requester->memory, request->answer_type, request->max_answer_bytes);

    if (answer == NULL)
        aj_fail_errno(error, "cannot read the answer of %s", requester->name);
    else if (!g_variant_is_normal_form(answer))
        aj_fail(error, "%s gave a malformed answer", requester->name);
    else
        return g_steal_pointer(&answer);
    return NULL;
}

GVariant *aj_request_send(AjRequester *requester, const AjRequest *request, GError **error)
{
    GVariant *answer = exchange(requester, request, error);

    if (answer == NULL)
        aj_request_stop(requester);
    return answer;
}

void aj_request_start_helper(void)
{
    aj_helper_start();
#ifndef __SANITIZE_ADDRESS__ /* whose shadow memory alone exceeds any limit */
    /* This fails only where the limit is lower already. */
    setrlimit(RLIMIT_DATA, &(struct rlimit){ 4UL << 30, 4UL << 30 });
#endif
}

int aj_request_receive_directory(void)
{
    Message message;

    return aj_helper_receive(&message, sizeof message);
}

static void reply(const GError *error)
{
    Message message = { 0 };

    if (error != NULL)
        g_strlcpy(message.failure, *error->message != '\0' ? error->message : "no reason given",
                  sizeof message.failure);
    aj_helper_reply(&message, sizeof message);
}

static gboolean answer_one(AjRequestHandler handler, GError **error)
{
    Message message;
    aj_autofd int memory = aj_helper_receive(&message, sizeof message);
    g_autoptr(GVariant) boxed = read_variant(memory, "v", G_MAXSSIZE);

    if (boxed == NULL)
        return aj_fail_errno(error, "it cannot read the question");

    g_autoptr(GVariant) question = g_variant_get_variant(boxed);
    GVariant *answer = handler(message.kind, question, error);

    return answer != NULL && (aj_fd_put_variant(memory, answer) ||
                              aj_fail_errno(error, "it cannot write the answer"));
}

int aj_request_serve(AjRequestHandler handler, const GError *failure)
{
    while (failure == NULL) {
        g_autoptr(GError) error = NULL;

        answer_one(handler, &error);
        reply(error);
    }
    reply(failure);
    return AJ_EXIT_FAILED;
}

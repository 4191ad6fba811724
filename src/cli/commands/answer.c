/* `pending`, `approve` and `deny`. */
#include "cli/commands/answer.h"

#include <poll.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/invocation.h"
#include "cli/table.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/json.h"
#include "store/live.h"

enum {
    REPLY_WAIT_MS = 5000,
};

static const char *const members[] = {
    "id", "run", "kind", "subject", "program", "detail", "project", "time",
};

gboolean aj_answer_send(const AjStore *store, GHashTable *question, AjControlKind kind,
                        AjChoice choice, GError **error)
{
    const char *id = g_hash_table_lookup(question, "id");
    const char *run = g_hash_table_lookup(question, "run");
    aj_autofd int socket = aj_live_connect(store, run);
    g_autoptr(GString) body = g_string_new(id);
    g_auto(AjFrame) reply = { 0 };

    g_string_prepend_len(body, (char *)&(guint32){ GUINT32_TO_LE(choice) }, sizeof(guint32));

    AjFrame request = { .kind = kind, .length = body->len, .body = body->str };
    if (socket >= 0 && !aj_frame_send(socket, &request, -1, 0) && errno != EPIPE &&
        errno != ECONNRESET)
        return aj_fail_errno(error, "cannot send the answer to %s", id);
    if (socket >= 0 && poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, REPLY_WAIT_MS) == 0)
        return aj_fail(error,
                       "the jail of %s is suspended; it gets this answer if you continue it "
                       "with fg before the question runs out",
                       id);

    AjLiveReply result = socket < 0 ? AJ_LIVE_OVER : aj_live_read_reply(store, run, socket, &reply);
    if (result == AJ_LIVE_OVER)
        return aj_fail(error, "the run of %s is over; see agentjail pending", id);
    if (result == AJ_LIVE_OTHER_VERSION)
        return aj_fail(error,
                       "the jail of %s belongs to another version of agentjail; answer on the "
                       "desktop, or end it with agentjail stop %s and start it again",
                       id, run);
    return reply.length == 0 || aj_fail(error, "%s", reply.body);
}

static void print_json(GHashTable *question)
{
    g_autoptr(GString) json = g_string_new(NULL);

    aj_json_open(json, NULL, '{');
    for (gsize i = 0; i < G_N_ELEMENTS(members); i++)
        aj_json_string(json, members[i], g_hash_table_lookup(question, members[i]));
    aj_json_close(json, '}');
    puts(json->str);
}

static void print_table(const GPtrArray *questions)
{
    AjTable *table = aj_table_new();

    if (questions->len == 0)
        aj_table_add(table, AJ_PLAIN("No question is open."));
    else
        aj_table_add(table, { "ID", AJ_STYLE_STRONG }, { "KIND", AJ_STYLE_STRONG },
                     { "SUBJECT", AJ_STYLE_STRONG }, { "PROGRAM", AJ_STYLE_STRONG },
                     { "PROJECT", AJ_STYLE_STRONG });

    for (guint i = 0; i < questions->len; i++) {
        GHashTable *question = questions->pdata[i];

        aj_table_add(table, AJ_PLAIN(g_hash_table_lookup(question, "id")),
                     AJ_PLAIN(g_hash_table_lookup(question, "kind")),
                     { g_hash_table_lookup(question, "subject"), AJ_STYLE_UNSURE },
                     AJ_PLAIN(g_hash_table_lookup(question, "program")),
                     AJ_PLAIN(g_hash_table_lookup(question, "project")),
                     { g_hash_table_lookup(question, "detail"), AJ_STYLE_FAINT });
    }
    aj_table_finish(table);
}

int aj_cli_pending(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };

    if (!aj_invocation_init_store(&invocation, error))
        return AJ_EXIT_FAILED;

    g_autoptr(GPtrArray) questions = aj_live_questions(&invocation.store);
    if (!arguments->json)
        print_table(questions);
    for (guint i = 0; arguments->json && i < questions->len; i++)
        print_json(questions->pdata[i]);
    return 0;
}

/* The id must be whole: a prefix could match a newer question than the one the user has read. */
static gboolean answer(const AjArguments *arguments, AjChoice choice, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };
    const char *id = aj_arguments_word(arguments);

    if (arguments->once && arguments->always)
        return aj_fail(error, "--once and --always are opposites; give one");
    if (id == NULL)
        return aj_fail(error, "the question's id is missing; see agentjail pending");
    if (!aj_invocation_init_store(&invocation, error))
        return FALSE;

    g_autoptr(GPtrArray) questions = aj_live_questions(&invocation.store);
    for (guint i = 0; i < questions->len; i++)
        if (g_strcmp0(g_hash_table_lookup(questions->pdata[i], "id"), id) == 0)
            return aj_answer_send(&invocation.store, questions->pdata[i], AJ_CONTROL_ANSWER, choice,
                                  error);
    return aj_fail(error, "no open question has the id '%s'; see agentjail pending", id);
}

int aj_cli_approve(AjArguments *arguments, GError **error)
{
    AjChoice choice = arguments->always ? AJ_CHOICE_ALLOW_ALWAYS
                      : arguments->once ? AJ_CHOICE_ALLOW_ONCE
                                        : AJ_CHOICE_ALLOW_RUN;

    return answer(arguments, choice, error) ? 0 : AJ_EXIT_FAILED;
}

int aj_cli_deny(AjArguments *arguments, GError **error)
{
    AjChoice choice = arguments->always ? AJ_CHOICE_DENY_ALWAYS : AJ_CHOICE_DENY_RUN;

    return answer(arguments, choice, error) ? 0 : AJ_EXIT_FAILED;
}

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
#include "common/process.h"
#include "common/text.h"
#include "store/askers.h"

enum {
    REPLY_WAIT_MS = 5000,
};

static const char *member(GHashTable *question, const char *key)
{
    return g_hash_table_lookup(question, key);
}

/* A supervisor that is only slow is waited for. */
static gboolean is_suspended(int socket)
{
    while (poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, REPLY_WAIT_MS) == 0)
        if (!aj_process_is_awake(aj_live_supervisor(socket)))
            return TRUE;
    return FALSE;
}

static gboolean await_reply(const AjStore *store, GHashTable *question, int socket,
                            gboolean is_shared, GError **error)
{
    const char *id = member(question, "id");
    const char *run = member(question, "run");
    g_auto(AjFrame) reply = { 0 };

    /* The others must not wait for a suspended jail, and its question must not be put again. */
    if (socket >= 0 && is_shared && !aj_process_is_awake(aj_live_supervisor(socket))) {
        aj_live_withdraw_question(store, id);
        return TRUE;
    }
    if (socket >= 0 && is_suspended(socket))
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

gboolean aj_answer_send(const AjStore *store, const GPtrArray *askers, AjControlKind kind,
                        AjChoice choice, GError **error)
{
    g_autofree int *sockets = g_new(int, askers->len);
    g_autoptr(GError) failure = NULL;
    gboolean is_taken = FALSE;

    for (guint i = 0; i < askers->len; i++) {
        sockets[i] = aj_askers_send(store, askers->pdata[i], kind, choice);
        if (sockets[i] < 0 && errno != ECONNREFUSED && errno != ENOENT && failure == NULL)
            aj_fail_errno(&failure, "cannot send the answer to %s", member(askers->pdata[i], "id"));
    }
    for (guint i = 0; i < askers->len; i++) {
        is_taken |= await_reply(store, askers->pdata[i], sockets[i], askers->len > 1,
                                failure == NULL ? &failure : NULL);
        aj_fd_clear(&sockets[i]);
    }
    if (!is_taken)
        g_propagate_error(error, g_steal_pointer(&failure));
    else if (failure != NULL)
        aj_say("warning: %s", failure->message);
    return is_taken;
}

char *aj_answer_name_asker(GHashTable *question)
{
    const char *name = member(question, "name");

    return name == NULL ? g_strdup(member(question, "project"))
                        : g_strdup_printf("%s (%s)", member(question, "project"), name);
}

static void append_members(GString *json, GHashTable *question, const char *const *keys)
{
    for (; *keys != NULL; keys++)
        aj_json_string(json, *keys, member(question, *keys));
}

static void print_json(const GPtrArray *askers)
{
    static const char *const of_question[] = {
        "id", "run", "name", "kind", "subject", "program", "detail", "project", "time", NULL,
    };
    static const char *const of_asker[] = { "run", "name", "program", "project", NULL };
    g_autoptr(GString) json = g_string_new(NULL);

    aj_json_open(json, NULL, '{');
    append_members(json, aj_askers_newest(askers), of_question);
    aj_json_open(json, "askers", '[');
    for (guint i = 0; i < askers->len; i++) {
        aj_json_open(json, NULL, '{');
        append_members(json, askers->pdata[i], of_asker);
        aj_json_close(json, '}');
    }
    aj_json_close(json, ']');
    aj_json_close(json, '}');
    puts(json->str);
}

/* Each further asker gets a row that has only its program and its project. */
static void add_rows(AjTable *table, const GPtrArray *askers)
{
    GHashTable *question = aj_askers_newest(askers);

    for (guint i = 0; i < askers->len; i++) {
        g_autofree char *asker = aj_answer_name_asker(askers->pdata[i]);

        aj_table_add(table, AJ_PLAIN(i > 0 ? "" : member(question, "id")),
                     AJ_PLAIN(i > 0 ? "" : member(question, "kind")),
                     { i > 0 ? "" : member(question, "subject"), AJ_STYLE_UNSURE },
                     AJ_PLAIN(member(askers->pdata[i], "program")), AJ_PLAIN(asker),
                     { i > 0 ? NULL : member(question, "detail"), AJ_STYLE_FAINT });
    }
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

    for (guint i = 0; i < questions->len; i++)
        add_rows(table, questions->pdata[i]);
    aj_table_finish(table);
}

int aj_cli_pending(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };

    if (!aj_invocation_init_store(&invocation, error))
        return AJ_EXIT_FAILED;

    g_autoptr(GPtrArray) questions = aj_askers_merge(&invocation.store);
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
    for (guint i = 0; i < questions->len; i++) {
        if (g_strcmp0(member(questions->pdata[i], "id"), id) != 0)
            continue;

        g_autoptr(GPtrArray) askers = aj_askers_of(questions, questions->pdata[i]);
        return aj_answer_send(&invocation.store, askers, AJ_CONTROL_ANSWER, choice, error);
    }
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

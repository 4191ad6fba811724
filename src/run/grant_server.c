#include "run/grant_server.h"

#include <sys/socket.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "decide/grants.h"
#include "policy/change.h"
#include "policy/expand.h"
#include "protocol/control_protocol.h"
#include "store/published.h"

enum {
    TEXTS_IN_RULE = 3,
    TEXTS_IN_KEPT_RULE = 5,
};

static gboolean send_text(int socket, AjControlKind kind, guint32 id, const char *text)
{
    g_autofree char *cut = g_strndup(text, AJ_FRAME_MAX_PACKET / 2);

    return aj_frame_send(socket, AJ_TEXT_FRAME(kind, id, cut), -1, MSG_DONTWAIT);
}

void aj_grant_server_send_note(int socket, const char *text)
{
    send_text(socket, AJ_CONTROL_NOTE, 0, text);
}

void aj_grant_server_send_port(const AjRun *run, int socket, const AjRule *rule)
{
    g_autoptr(GArray) ports = aj_published_read(run->context.store, run->id);

    for (guint i = 0; i < ports->len; i++) {
        const AjPublished *port = &g_array_index(ports, AjPublished, i);
        g_autofree char *note =
            g_strdup_printf("the jail's port %u is at localhost:%u", port->jail, port->host);

        if (port->jail == rule->number)
            aj_grant_server_send_note(socket, note);
    }
}

void aj_grant_server_send_notes(const AjRun *run, int socket, const GPtrArray *rules)
{
    const GPtrArray *warnings = run->context.plan->warnings;

    for (guint i = 0; i < warnings->len; i++)
        aj_grant_server_send_note(socket, warnings->pdata[i]);
    for (guint i = 0; rules != NULL && i < rules->len; i++)
        if (((const AjRule *)rules->pdata[i])->verdict == AJ_VERDICT_PUBLISH)
            aj_grant_server_send_port(run, socket, rules->pdata[i]);
}

gboolean aj_grant_server_reply(int socket, const GError *error)
{
    return error != NULL ? send_text(socket, AJ_CONTROL_REFUSED, error->code, error->message)
                         : send_text(socket, AJ_CONTROL_REPLY, 0, "");
}

static AjRule *read_rule(const AjRun *run, char **texts, GError **error)
{
    AjSection section;

    return aj_section_parse(texts[0], &section, error)
               ? aj_read_grant(section, texts[1], texts[2], run->context.plan->policy->context,
                               error)
               : NULL;
}

static gboolean grant(const AjRun *run, int client, const GPtrArray *texts, GError **error)
{
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)aj_rule_free);

    for (guint i = 0; i + TEXTS_IN_RULE <= texts->len; i += TEXTS_IN_RULE) {
        AjRule *rule = read_rule(run, (char **)texts->pdata + i, error);

        if (rule == NULL)
            return FALSE;
        g_ptr_array_add(rules, rule);
    }
    if (!aj_grants_add(run->decider->grants, rules, &(AjGrantTerms){ .by = "cli" }, error))
        return FALSE;
    aj_grant_server_send_notes(run, client, rules);
    return TRUE;
}

/* A kept path in one worktree stands for the same path in each of the others. */
static void move_to_project(AjRule *rule, const char *from, const char *to)
{
    g_autofree char *old = aj_glob_escape(from);
    g_autofree char *new = aj_glob_escape(to);
    g_autofree char *subject = g_steal_pointer(&rule->subject);
    const char *inside =
        rule->section == AJ_SECTION_FILESYSTEM ? aj_path_beneath(subject, old) : NULL;

    rule->subject = inside != NULL ? g_build_filename(new, inside, NULL) : g_strdup(subject);
}

static gboolean revoke_one(const AjRun *run, int client, const GPtrArray *texts, GError **error)
{
    const AjContext *context = run->context.plan->policy->context;
    gboolean was_kept = texts->len == TEXTS_IN_KEPT_RULE;

    if (was_kept && strcmp(texts->pdata[TEXTS_IN_RULE], context->repository) != 0) {
        aj_error_set(error, ESRCH, "this jail is in another repository");
        return FALSE;
    }

    g_autoptr(AjRule) rule = read_rule(run, (char **)texts->pdata, error);
    if (rule != NULL && was_kept)
        move_to_project(rule, texts->pdata[TEXTS_IN_RULE + 1], context->project);
    if (rule == NULL || !aj_grants_revoke(run->decider->grants, rule, error))
        return FALSE;
    aj_grant_server_send_notes(run, client, NULL);
    return TRUE;
}

void aj_grant_server_handle(int socket, const AjFrame *request, gpointer data)
{
    const AjRun *run = data;
    aj_autofd int client = socket;
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) texts = g_ptr_array_new();

    for (char *text = request->body; text < request->body + request->length;
         text += strlen(text) + 1)
        g_ptr_array_add(texts, text);

    if (texts->len < TEXTS_IN_RULE)
        aj_fail(&error, "the request is malformed; install agentjail again");
    else if (run->jail.pid <= 0) /* The run may still wait for an answer about its files. */
        g_set_error(&error, AJ_ERROR, ESRCH, "the jail of %s has ended; see agentjail ps", run->id);
    else if (request->kind == AJ_CONTROL_GRANT)
        grant(run, client, texts, &error);
    else
        revoke_one(run, client, texts, &error);

    /* The client does not wait for a suspended jail. */
    if (!aj_grant_server_reply(client, error) && error != NULL && error->code != ESRCH)
        aj_summary_add_warning(run->decider->summary, "a grant or a revoke failed: %s",
                               error->message);
}

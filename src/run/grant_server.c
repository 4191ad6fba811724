#include "run/grant_server.h"

#include <sys/socket.h>

#include "common/error.h"
#include "common/fd.h"
#include "decide/grants.h"
#include "policy/change.h"
#include "protocol/control_protocol.h"

static void send_text(int socket, AjControlKind kind, guint32 id, const char *text)
{
    g_autofree char *cut = g_strndup(text, AJ_FRAME_MAX_PACKET / 2);

    aj_frame_send(socket, AJ_TEXT_FRAME(kind, id, cut), -1, MSG_DONTWAIT);
}

void aj_grant_server_send_note(int socket, const char *text)
{
    send_text(socket, AJ_CONTROL_NOTE, 0, text);
}

void aj_grant_server_reply(const AjRun *run, int socket, const GError *error)
{
    const GPtrArray *notes = run->context.plan->warnings;

    for (guint i = 0; error == NULL && i < notes->len; i++)
        aj_grant_server_send_note(socket, notes->pdata[i]);
    if (error != NULL)
        send_text(socket, AJ_CONTROL_REFUSED, error->code, error->message);
    else
        send_text(socket, AJ_CONTROL_REPLY, 0, "");
}

static GPtrArray *read_rules(const AjFrame *request, const AjContext *context, GError **error)
{
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)aj_rule_free);
    g_autoptr(GPtrArray) texts = g_ptr_array_new();

    for (char *text = request->body; text < request->body + request->length;
         text += strlen(text) + 1)
        g_ptr_array_add(texts, text);
    if (texts->len == 0 || texts->len % 3 != 0) {
        aj_fail(error, "the request is malformed; install agentjail again");
        return NULL;
    }
    for (guint i = 0; i < texts->len; i += 3) {
        AjSection section;
        AjRule *rule =
            aj_section_parse(texts->pdata[i], &section, error)
                ? aj_read_grant(section, texts->pdata[i + 1], texts->pdata[i + 2], context, error)
                : NULL;

        if (rule == NULL)
            return NULL;
        g_ptr_array_add(rules, rule);
    }
    return g_steal_pointer(&rules);
}

void aj_grant_server_handle(int socket, const AjFrame *request, gpointer data)
{
    const AjRun *run = data;
    AjGrants *grants = run->decider->grants;
    aj_autofd int client = socket;
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) rules = read_rules(request, run->context.plan->policy->context, &error);

    /* The run may still wait for an answer about its files. */
    if (rules != NULL && run->jail.pid <= 0)
        aj_fail(&error, "the jail of %s has ended; see agentjail ps", run->id);
    else if (rules != NULL && request->kind == AJ_CONTROL_GRANT)
        aj_grants_add(grants, rules, &(AjGrantTerms){ .by = "cli" }, &error);
    else if (rules != NULL)
        aj_grants_revoke(grants, rules->pdata[0], &error);
    aj_grant_server_reply(run, client, error);
}

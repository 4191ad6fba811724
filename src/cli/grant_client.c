#include "cli/grant_client.h"

#include <poll.h>

#include "common/error.h"
#include "common/text.h"
#include "policy/change.h"

GPtrArray *aj_grant_client_read_options(const AjArguments *arguments, const AjContext *context,
                                        const char *command, GError **error)
{
    g_autoptr(GPtrArray) rules = aj_arguments_to_rules(arguments, context, error);

    if (rules != NULL && rules->len == 0) {
        aj_fail(error,
                "there is nothing to %s; add --read PATH, --write PATH, --allow HOST, --publish "
                "PORT or --set SECTION.KEY=VALUE",
                command);
        return NULL;
    }
    for (guint i = 0; rules != NULL && i < rules->len; i++)
        if (!aj_rule_check_grantable(rules->pdata[i], error))
            return NULL;
    return g_steal_pointer(&rules);
}

void aj_grant_client_append_rule(GString *body, const AjRule *rule)
{
    g_autofree char *value = aj_rule_format_value(rule);

    g_string_append_printf(body, "%s%c%s%c%s%c", aj_section_name(rule->section), '\0',
                           rule->subject, '\0', value, '\0');
}

gboolean aj_grant_client_ask(int socket, AjControlKind kind, const GString *body, GError **error)
{
    g_auto(AjFrame) reply = { 0 };

    if (body->len > AJ_FRAME_MAX_PACKET - 64)
        return aj_fail(error, "these options are too long for one request; give fewer at a time");

    gboolean is_sent = aj_frame_send(socket, &(AjFrame){ kind, 0, body->len, body->str }, -1, 0);
    while (is_sent && TEMP_FAILURE_RETRY(poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, -1)) > 0 &&
           aj_frame_receive_packet(socket, &reply)) {
        if (reply.kind == AJ_CONTROL_REPLY)
            return TRUE;
        if (reply.kind == AJ_CONTROL_REFUSED) {
            g_set_error_literal(error, AJ_ERROR, (gint32)reply.id, reply.body);
            return FALSE;
        }
        if (reply.kind != AJ_CONTROL_NOTE)
            return aj_fail_not_live(error, "it is still starting, or belongs to another version");
        aj_say("%s", reply.body);
    }
    aj_error_set(error, EPIPE, "the jail did not reply");
    return FALSE;
}

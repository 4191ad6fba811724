#include <unistd.h>

#include "cli/commands.h"
#include "cli/grant_client.h"
#include "common/error.h"
#include "common/fd.h"
#include "policy/change.h"

/* The jail asks for one file by its name, whatever characters that has. */
static char *unescape(const char *glob)
{
    GString *path = g_string_new(NULL);

    for (; *glob != '\0'; glob++)
        g_string_append_c(path, glob[0] == '\\' && glob[1] != '\0' ? *++glob : *glob);
    return g_string_free(path, FALSE);
}

static gboolean request(const AjRule *rule, const char *reason, GError **error)
{
    AjGrantMessage message = { .kind = AJ_ASK_FOR_GRANT, .section = rule->section };
    g_autofree char *value = aj_rule_format_value(rule);
    g_autofree char *subject =
        rule->section == AJ_SECTION_FILESYSTEM ? unescape(rule->subject) : g_strdup(rule->subject);

    g_strlcpy(message.reason, reason != NULL ? reason : "", sizeof message.reason);
    if (g_strlcpy(message.subject, subject, sizeof message.subject) >= sizeof message.subject ||
        g_strlcpy(message.value, value, sizeof message.value) >= sizeof message.value)
        return aj_fail(error, "this is too long to request; ask the user to run agentjail grant");

    aj_autofd int socket = aj_grant_client_call_supervisor(&message, error);
    return socket >= 0 && aj_grant_client_await(socket, error);
}

int aj_cli_request(AjArguments *arguments, GError **error)
{
    g_autofree char *directory = g_get_current_dir();
    AjContext context = { .home = g_get_home_dir(),
                          .project = directory,
                          .directory = directory,
                          .environment = environ,
                          .uid = geteuid() };

    if (g_getenv("AGENTJAIL") == NULL) {
        aj_fail(error, "request is for programs in a jail; from here, use agentjail grant");
        return AJ_EXIT_FAILED;
    }

    g_autoptr(GPtrArray) rules =
        aj_grant_client_read_options(arguments, &context, "request", error);
    if (rules == NULL)
        return AJ_EXIT_FAILED;
    if (!aj_grant_client_is_in_jail()) {
        aj_fail(error, "a jail without namespaces cannot ask; the user can run agentjail grant");
        return 1;
    }
    for (guint i = 0; i < rules->len; i++)
        if (!request(rules->pdata[i], arguments->reason, error))
            return 1;
    return 0;
}

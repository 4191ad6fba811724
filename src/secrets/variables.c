#include "secrets/variables.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "plan/environment.h"
#include "plan/host_program.h"
#include "plan/secret_sources.h"
#include "secrets/table.h"

enum {
    /* While a jail runs, it waits for as long as the supervisor does. */
    LIVE_COMMAND_MS = 5000,
    LONGEST_OUTPUT = 64 * 1024,
};

static gboolean run_at_start(GStrv command, GStrv environment, char **output, GError **error)
{
    int status;

    return g_spawn_sync("/", command, environment, 0, NULL, NULL, output, NULL, &status, error) &&
           g_spawn_check_wait_status(status, error);
}

/* The terminal belongs to the jail by now, so the command can neither prompt nor print there. */
static gboolean run_briefly(GStrv command, GStrv environment, char **output, GError **error)
{
    aj_autofd int file = memfd_create("secret", MFD_CLOEXEC);
    GPid pid;
    int status = -1;

    if (file < 0)
        return aj_fail_errno(error, "cannot make room for its output");
    if (!g_spawn_async_with_fds("/", command, environment,
                                G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDERR_TO_DEV_NULL |
                                    G_SPAWN_STDIN_FROM_DEV_NULL,
                                aj_host_program_detach, NULL, &pid, -1, file, -1, error))
        return FALSE;

    aj_autofd int process = syscall(SYS_pidfd_open, pid, 0);
    gboolean has_ended =
        process >= 0 &&
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){ process, POLLIN, 0 }, 1, LIVE_COMMAND_MS)) > 0;

    if (!has_ended)
        kill(-pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (!has_ended)
        return aj_fail(error, "a running jail waits only %d seconds for it",
                       LIVE_COMMAND_MS / 1000);

    *output = g_malloc0(LONGEST_OUTPUT + 1);
    return g_spawn_check_wait_status(status, error) &&
           (pread(file, *output, LONGEST_OUTPUT, 0) >= 0 ||
            aj_fail_errno(error, "cannot read its output"));
}

/* Returns the first line that the secret's command prints, which is the convention of pass(1). */
static char *run_command(const AjPlan *plan, const AjSecretSource *source, gboolean is_live,
                         GError **error)
{
    g_auto(GStrv) words = aj_secret_resolve_command(plan->files, source->command, error);
    g_auto(GStrv) environment = aj_host_program_environment(plan->files);
    g_autofree char *output = NULL;
    g_autoptr(GError) failure = NULL;

    if (words == NULL)
        return NULL;

    gboolean succeeded =
        (is_live ? run_briefly : run_at_start)(words, environment, &output, &failure);
    gsize length = succeeded ? strcspn(output, "\r\n") : 0;
    if (length > 0 || (succeeded && aj_rule_is_built_in(source->rule)))
        return g_strndup(output, length);

    g_autofree char *rule = aj_rule_describe(source->command);
    aj_fail(error, "%s failed (%s); see that it works outside%s", rule,
            succeeded ? "it printed no value" : failure->message,
            is_live ? ", with no question" : "");
    return NULL;
}

static AjSecretEntry *find_variable(const AjSecretTable *table, const char *name)
{
    for (guint i = 0; i < table->entries->len; i++) {
        AjSecretEntry *entry = table->entries->pdata[i];

        if (entry->secret.is_variable && strcmp(entry->secret.name, name) == 0)
            return entry;
    }
    return NULL;
}

static gboolean add_secret(const AjPlan *plan, const AjSecretSource *source, gboolean is_live,
                           AjRunInputs *inputs, GError **error)
{
    const AjRule *rule = source->rule;
    const AjSecretEntry *earlier = find_variable(inputs->secrets, rule->subject);
    g_autofree char *value = source->command != NULL ? run_command(plan, source, is_live, error)
                                                     : aj_secret_from_environment(plan, rule);

    if (value == NULL || !aj_secret_check_value(rule, value, error))
        return FALSE;
    if (*value == '\0')
        return TRUE;

    /* Programs that hold the earlier placeholder go on with it. */
    g_autofree char *placeholder =
        earlier != NULL ? g_strdup(earlier->secret.placeholder) : aj_secret_make_placeholder(value);
    if (placeholder == NULL)
        return aj_fail_errno(error, "cannot make a placeholder");

    if (is_live && earlier == NULL)
        g_ptr_array_add(plan->warnings,
                        g_strdup_printf("only a later agentjail exec gets the placeholder for %s; "
                                        "in a shell that runs in the jail now: export %s=%s",
                                        rule->subject, rule->subject, placeholder));
    aj_environment_set(&inputs->environment, rule->subject, placeholder);
    aj_secret_table_put(inputs->secrets,
                        &(AjSecret){ rule->subject, NULL, placeholder, value, rule->value,
                                     .is_variable = TRUE, .command = source->command });
    return TRUE;
}

gboolean aj_secret_variables_gather(const AjPlan *plan, AjRunInputs *inputs, GError **error)
{
    for (guint i = 0; i < plan->secrets->len; i++)
        if (!add_secret(plan, plan->secrets->pdata[i], FALSE, inputs, error))
            return FALSE;
    return TRUE;
}

static gboolean has_source(const AjPlan *plan, const char *name)
{
    for (guint i = 0; i < plan->secrets->len; i++)
        if (strcmp(((const AjSecretSource *)plan->secrets->pdata[i])->rule->subject, name) == 0)
            return TRUE;
    return FALSE;
}

static gboolean follow_source(const AjPlan *plan, const AjSecretSource *source, const AjPolicy *old,
                              AjRunInputs *inputs, GError **error)
{
    const AjRule *rule = source->rule;
    AjSecretEntry *entry = find_variable(inputs->secrets, rule->subject);

    if (entry != NULL && entry->hosts->len > 0 && entry->secret.command == source->command) {
        aj_secret_entry_bind(entry, rule->value);
        return TRUE;
    }
    /* A command that printed nothing is not run again until its rules change. */
    return (aj_secret_find(old, rule->subject) == rule &&
            aj_secret_command(old, rule) == source->command) ||
           add_secret(plan, source, TRUE, inputs, error);
}

gboolean aj_secret_variables_follow(const AjPlan *plan, const AjPolicy *old, AjRunInputs *inputs,
                                    GError **error)
{
    for (guint i = 0; i < inputs->secrets->entries->len; i++) {
        AjSecretEntry *entry = inputs->secrets->entries->pdata[i];

        if (entry->secret.is_variable && !has_source(plan, entry->secret.name)) {
            aj_secret_entry_bind(entry, NULL);
            inputs->environment = g_environ_unsetenv(inputs->environment, entry->secret.name);
        }
    }
    for (guint i = 0; i < plan->secrets->len; i++)
        if (!follow_source(plan, plan->secrets->pdata[i], old, inputs, error))
            return FALSE;
    return TRUE;
}

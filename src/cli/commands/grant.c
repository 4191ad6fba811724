/* `grant` and `revoke`. */
#include "cli/commands.h"
#include "cli/grant_client.h"
#include "cli/invocation.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/process.h"
#include "common/text.h"
#include "policy/change.h"
#include "store/kept.h"
#include "store/live.h"
#include "store/run_lookup.h"
#include "store/runs.h"

typedef struct {
    AjInvocation here;
    AjInvocation there; /* in the run's project, if that was named */
    AjInvocation *invocation;
    GPtrArray *rules;
    char *run; /* NULL if no jail runs, and so only what is kept can change */
} Change;

static void change_clear(Change *change)
{
    g_clear_pointer(&change->rules, g_ptr_array_unref);
    aj_invocation_clear(&change->here);
    aj_invocation_clear(&change->there);
    g_free(change->run);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Change, change_clear)

/* What is kept belongs to the run's repository, wherever the command is typed. */
static gboolean enter_project_of_run(Change *change, const AjArguments *arguments, GError **error)
{
    g_autoptr(GHashTable) start = aj_run_read_start(&change->here.store, change->run);
    AjArguments moved = *arguments;

    moved.project = start == NULL ? NULL : g_hash_table_lookup(start, "project");
    if (moved.project == NULL)
        return aj_fail(error, "the log of %s cannot be read; see agentjail ps", change->run);
    if (strcmp(moved.project, change->here.project) == 0)
        return TRUE;
    change->invocation = &change->there;
    return aj_invocation_init(&change->there, &moved, error);
}

static gboolean begin(Change *change, const AjArguments *arguments, const char *command,
                      gboolean needs_jail, GError **error)
{
    AjInvocation *here = change->invocation = &change->here;

    if (aj_grant_client_is_in_jail())
        return aj_fail(error, "a jail cannot %s anything; ask the user with agentjail request",
                       command);
    if (!aj_invocation_init(here, arguments, error) ||
        (change->rules = aj_grant_client_read_options(arguments, &here->context, command, error)) ==
            NULL)
        return FALSE;
    if (arguments->run == NULL && aj_invocation_check_idle(here, NULL))
        return !needs_jail ||
               aj_fail(error,
                       "there is no running jail in %s; to grant this to its later runs, add "
                       "--always, or see agentjail ps for the jails of other projects",
                       here->project);

    change->run = aj_run_find_running(&here->store, arguments->run, here->project, error);
    return change->run != NULL && enter_project_of_run(change, arguments, error);
}

/* Refuses what a start would, where no supervisor can. */
static gboolean try_start(Change *change, AjArguments *arguments, GError **error)
{
    AjInvocation *invocation = change->invocation;
    g_autoptr(GPtrArray) options = aj_arguments_to_rules(arguments, &change->here.context, error);

    invocation->context.project_file = NULL;
    invocation->verdicts_only = TRUE;
    return options != NULL &&
           (invocation->policy = aj_policy_load(&invocation->context, (const char *const[]){ NULL },
                                                options, error)) != NULL &&
           aj_invocation_make_plan(invocation, FALSE, (char *[]){ NULL }, error);
}

/* Ctrl-Z stops the supervisor with its jail. It reads the request before it lets the jail go on. */
static gboolean tell(int socket, const char *run, AjFrame *request, GError **error)
{
    if (request->length > AJ_FRAME_MAX_PACKET - 64)
        return aj_fail(error, "these options are too long for one request; give fewer at a time");
    if (socket < 0 || !aj_frame_send(socket, request, -1, 0))
        return aj_fail(error, "the run %s has just ended; see agentjail ps", run);
    if (!aj_process_is_stopped(aj_live_supervisor(socket)))
        return aj_grant_client_await(socket, error);
    aj_say("%s is suspended, and takes this change when you continue it", run);
    return TRUE;
}

static void append_rule(GString *body, const AjRule *rule)
{
    g_autofree char *value = aj_rule_format_value(rule);

    g_string_append_printf(body, "%s%c%s%c%s%c", aj_section_name(rule->section), '\0',
                           rule->subject, '\0', value, '\0');
}

static gboolean grant_now(Change *change, AjArguments *arguments, GError **error)
{
    aj_autofd int socket = aj_live_connect(&change->here.store, change->run);
    g_autoptr(GString) body = g_string_new(NULL);

    for (guint i = 0; i < change->rules->len; i++)
        append_rule(body, change->rules->pdata[i]);
    return (!aj_process_is_stopped(aj_live_supervisor(socket)) ||
            try_start(change, arguments, error)) &&
           tell(socket, change->run, &(AjFrame){ AJ_CONTROL_GRANT, 0, body->len, body->str },
                error);
}

static gboolean grant(Change *change, AjArguments *arguments, GError **error)
{
    g_autoptr(GError) failure = NULL;

    if (!begin(change, arguments, "grant", !arguments->always, error))
        return FALSE;

    gboolean is_live = change->run != NULL && grant_now(change, arguments, &failure);
    if (failure != NULL && (failure->code != AJ_ERROR_NOT_LIVE || !arguments->always)) {
        if (failure->code == AJ_ERROR_NOT_LIVE)
            aj_error_add_cure(&failure, "add --always to keep the grant for the next start");
        g_propagate_error(error, g_steal_pointer(&failure));
        return FALSE;
    }
    if (!is_live && change->invocation->plan == NULL && !try_start(change, arguments, error))
        return FALSE;

    for (guint i = 0; arguments->always && i < change->rules->len; i++)
        if (!aj_kept_remember(&change->here.store, &change->invocation->context, AJ_LAYER_GRANTS,
                              change->rules->pdata[i], error)) {
            g_prefix_error(error, "%s", is_live ? "the grant holds for this run only: " : "");
            return FALSE;
        }
    if (!is_live)
        aj_say("kept for the next start; %s", failure != NULL ? failure->message : "no jail runs");
    return TRUE;
}

int aj_cli_grant(AjArguments *arguments, GError **error)
{
    g_auto(Change) change = { 0 };

    return grant(&change, arguments, error) ? 0 : AJ_EXIT_FAILED;
}

/* A jail of another repository replies that it has no such grant. */
static gboolean revoke_in(const Change *change, const char *run, const AjRule *rule, GError **error)
{
    aj_autofd int socket = aj_live_connect(&change->here.store, run);
    const char *repository = change->invocation->context.repository;
    g_autoptr(GString) body = g_string_new(NULL);

    append_rule(body, rule);
    if (g_strcmp0(run, change->run) != 0)
        g_string_append_printf(body, "%s%c%s%c", repository, '\0', change->invocation->project,
                               '\0');
    return tell(socket, run, &(AjFrame){ AJ_CONTROL_REVOKE, 0, body->len, body->str }, error);
}

/* The other jails of the repository have read what was kept, so they must lose it too. */
static void revoke_in_others(const Change *change, const AjRule *rule)
{
    g_autoptr(GPtrArray) runs = aj_live_runs(&change->here.store);

    for (guint i = 0; i < runs->len; i++) {
        const char *run = runs->pdata[i];
        g_autoptr(GError) error = NULL;

        if (g_strcmp0(run, change->run) != 0 && !revoke_in(change, run, rule, &error) &&
            error->code != ESRCH)
            aj_say("warning: the jail %s may still have it: %s", run, error->message);
    }
}

static gboolean revoke_rule(const Change *change, const AjRule *rule, GError **error)
{
    const AjStore *store = &change->here.store;
    const AjContext *context = &change->invocation->context;
    g_autoptr(GError) unkept = NULL;
    g_autoptr(GError) failure = NULL;
    gboolean was_kept = FALSE;

    /* A damaged file must not keep the running jail from losing the grant. */
    aj_kept_forget(store, context, AJ_LAYER_GRANTS, rule, &was_kept, &unkept);
    aj_kept_forget(store, context, AJ_LAYER_ANSWERS, rule, &was_kept,
                   unkept == NULL ? &unkept : NULL);
    if (was_kept)
        revoke_in_others(change, rule);
    if (change->run != NULL)
        revoke_in(change, change->run, rule, &failure);

    if (failure != NULL && failure->code == AJ_ERROR_NOT_LIVE)
        aj_error_add_cure(&failure, "end it with agentjail stop %s", change->run);
    if (failure != NULL && (failure->code != ESRCH || !was_kept))
        g_propagate_error(error, g_steal_pointer(&failure));
    else if (unkept != NULL)
        g_propagate_error(error, g_steal_pointer(&unkept));
    else if (change->run == NULL && !was_kept)
        aj_fail(error, "no jail runs here, and %s is not kept; see agentjail explain",
                rule->origin.file);
    return *error == NULL;
}

int aj_cli_revoke(AjArguments *arguments, GError **error)
{
    g_auto(Change) change = { 0 };
    int status = 0;

    if (!begin(&change, arguments, "revoke", FALSE, error))
        return AJ_EXIT_FAILED;

    /* One mistyped option must not leave the other grants in force. */
    for (guint i = 0; i < change.rules->len; i++) {
        g_autoptr(GError) failure = NULL;

        if (revoke_rule(&change, change.rules->pdata[i], &failure))
            continue;
        aj_say("%s", failure->message);
        status = AJ_EXIT_FAILED;
    }
    return status;
}

#include "cli/view.h"

#include <unistd.h>

#include "cli/grant_client.h"
#include "common/error.h"
#include "common/fd.h"
#include "net/secrets.h"
#include "plan/secret_sources.h"
#include "protocol/message.h"
#include "secrets/logins.h"
#include "secrets/start.h"

static GArray *list_secrets(const AjPlan *plan, const AjSecretTable *table)
{
    GArray *secrets = g_array_new(FALSE, FALSE, sizeof(AjViewSecret));
    g_autoptr(GHashTable) found = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = 0; i < plan->secrets->len; i++) {
        const AjSecretSource *source = plan->secrets->pdata[i];
        AjViewSecret secret = { source->rule->subject, source->rule->value, NULL, NULL };

        if (source->command != NULL)
            secret.command = source->command->value;
        g_array_append_val(secrets, secret);
    }
    for (guint i = 0; i < table->entries->len; i++) {
        const AjSecret *secret = &((const AjSecretEntry *)table->entries->pdata[i])->secret;
        AjViewSecret row = { secret->name, secret->hosts != NULL ? secret->hosts : "", NULL,
                             secret->source };

        /* One that has hosts is listed above. */
        if (!secret->is_variable || secret->hosts == NULL)
            g_array_append_val(secrets, row);
        g_hash_table_add(found, aj_secret_rule_name(secret->name));
    }
    for (guint i = 0; i < plan->skipped_secrets->len; i++) {
        const AjRule *rule = plan->skipped_secrets->pdata[i];

        if (!g_hash_table_contains(found, rule->subject))
            g_array_append_vals(secrets, &(AjViewSecret){ .name = rule->subject }, 1);
    }
    return secrets;
}

static gpointer copy_text(gconstpointer text, G_GNUC_UNUSED gpointer data)
{
    return g_strdup(text);
}

AjView *aj_view_from_plan(const AjPlan *plan, const AjSecretTable *secrets,
                          const GPtrArray *warnings)
{
    AjView *view = g_new(AjView, 1);

    *view = (AjView){
        .policy = plan->policy,
        .program = plan->program,
        .implied = g_ptr_array_new(),
        .secrets = list_secrets(plan, secrets),
        .warnings = g_ptr_array_copy(plan->start->warnings, copy_text, NULL),
        .reach = aj_reach_table_new(plan),
    };
    g_ptr_array_extend(view->warnings, (GPtrArray *)warnings, copy_text, NULL);
    for (AjLimitKind kind = 0; kind < AJ_LIMIT_COUNT; kind++)
        view->method[kind] = plan->machine.limits.of[kind].method;
    for (guint i = 0; i < plan->files->candidates->len; i++) {
        const AjGrant *grant = plan->files->candidates->pdata[i];

        if (grant->rule->origin.layer == AJ_LAYER_IMPLIED &&
            g_hash_table_lookup(plan->files->winners, grant->place.real) == grant)
            g_ptr_array_add(view->implied, (gpointer)grant->rule);
    }
    for (guint i = 0; i < plan->start->files->implied_rules->len; i++) {
        AjRule *rule = plan->start->files->implied_rules->pdata[i];

        if (rule->section == AJ_SECTION_ENVIRONMENT)
            g_ptr_array_add(view->implied, rule);
    }
    return view;
}

static gboolean asks_for_another_policy(const AjArguments *arguments, const char *profile)
{
    return profile != NULL || arguments->profiles->len > 0 || arguments->policy_options->len > 0 ||
           arguments->project != NULL || arguments->no_project_profile || *arguments->rest != NULL;
}

static AjView *ask_supervisor(GError **error)
{
    aj_autofd int socket =
        aj_grant_client_call_supervisor(&(AjGrantMessage){ .kind = AJ_ASK_FOR_POLICY }, error);
    aj_autofd int file = -1;
    struct stat status;
    char byte;

    if (socket < 0)
        return NULL;
    if (!aj_message_receive(socket, &byte, 1, &file, 0) || fstat(file, &status) < 0) {
        aj_fail(error, "the supervisor did not send the jail's policy; try again");
        return NULL;
    }

    /* Other readers share the file's offset. */
    g_autoptr(GString) copy = g_string_set_size(g_string_new(NULL), status.st_size);
    if (aj_fd_read_at(file, copy->str, copy->len, 0))
        return aj_view_read_copy(g_steal_pointer(&copy), error);
    aj_fail_errno(error, "cannot read the jail's policy");
    return NULL;
}

AjView *aj_view_open(AjInvocation *invocation, const AjArguments *arguments, const char *profile,
                     GError **error)
{
    if (aj_grant_client_is_in_jail()) {
        if (!asks_for_another_policy(arguments, profile))
            return ask_supervisor(error);
        aj_fail(error, "in a jail, only that jail's policy can be asked about; leave the profile "
                       "and the options out");
        return NULL;
    }

    if (!aj_invocation_init(invocation, arguments, error) ||
        !aj_invocation_load_policy(invocation, arguments, profile, AJ_TRUST_REQUIRE, error))
        return NULL;

    gboolean from_profile = aj_policy_setting(invocation->policy, AJ_SETTING_COMMAND) != NULL &&
                            (profile != NULL || *arguments->rest == NULL);
    if (!aj_invocation_make_plan(invocation, from_profile, arguments->rest, error))
        return NULL;

    g_autoptr(AjSecretTable) secrets = aj_secret_table_new();
    g_auto(AjRunInputs) inputs = { .environment = g_strdupv(invocation->plan->environment),
                                   .secrets = secrets };
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);

    if (!invocation->verdicts_only) {
        g_autoptr(AjLogins) logins = aj_logins_new(invocation->plan, secrets, error);

        if (logins == NULL || !aj_secrets_start(invocation->plan, &inputs, warnings, error) ||
            !aj_secrets_check_roots(invocation->plan, logins, &inputs, error))
            return NULL;
    }

    AjView *view = aj_view_from_plan(invocation->plan, secrets, warnings);
    view->own_secrets = g_steal_pointer(&secrets);
    return view;
}

void aj_view_free(AjView *view)
{
    g_ptr_array_unref(view->implied);
    g_array_unref(view->secrets);
    g_ptr_array_unref(view->warnings);
    g_hash_table_unref(view->reach);
    g_clear_pointer(&view->own_secrets, aj_secret_table_free);
    g_clear_pointer(&view->own_policy, aj_policy_free);

    if (view->copy != NULL)
        g_string_free(view->copy, TRUE);
    g_free(view);
}

#include "secrets/start.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/path.h"
#include "common/tree.h"
#include "plan/secret_files.h"
#include "protocol/parse_client.h"
#include "secrets/binding.h"
#include "secrets/git_config.h"
#include "secrets/passed_values.h"
#include "secrets/redact.h"

/* Returns the question for AJ_PARSE_OTHER_PROJECTS, or NULL if the file has no such members. */
static GStrv ask_about_projects(const AjPlan *plan, const AjGrant *grant)
{
    g_auto(GStrv) items = aj_setting_split(aj_policy_setting(plan->policy, AJ_SETTING_PER_PROJECT));
    g_autofree char *prefix = g_strconcat(strrchr(grant->named, '/') + 1, ":", NULL);
    const char *project = plan->policy->context->project;
    const char *common = plan->repository.common_directory;
    /* Agents file a worktree's settings under its main checkout. */
    g_autofree char *checkout = plan->repository.is_vouched_for && g_str_has_suffix(common, "/.git")
                                    ? g_path_get_dirname(common)
                                    : g_strdup(project);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

    g_strv_builder_add_many(builder, project, checkout, NULL);
    for (char **item = items; *item != NULL; item++)
        if (g_str_has_prefix(*item, prefix))
            g_strv_builder_add(builder, *item + strlen(prefix));

    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    return arguments[2] != NULL ? g_steal_pointer(&arguments) : NULL;
}

static GString *redact_with(AjRedact *redact, const AjPlan *plan, const AjGrant *grant,
                            const GString *text, AjSecretTable *table, GError **error)
{
    g_auto(GStrv) arguments = ask_about_projects(plan, grant);
    g_autoptr(GString) trimmed = NULL;

    if (text->len == 0)
        return g_string_new(NULL);
    /* First, so that no other project's secret is bound in this run. */
    if (arguments != NULL) {
        g_autofree char *answer = aj_parse_one(AJ_PARSE_OTHER_PROJECTS, text->str, text->len,
                                               (const char *const *)arguments);

        if (answer == NULL) {
            if (aj_parse_check(error))
                aj_fail(error, "it is not valid JSON");
            return NULL;
        }
        text = trimmed = g_string_new(answer);
    }
    /* A dotfile manager's link may lead to a file of another name. */
    const char *format = grant->format != NULL ? grant->format : aj_redact_format(grant->named);
    GString *shown = redact(plan->policy, grant->place.real, format, text, table, error);

    /* Another checkout's secrets are not for this jail, nor are those of a file that no rule names.
     */
    if (table != NULL && aj_path_beneath(grant->named, plan->policy->context->project) == NULL &&
        (grant->lends_nothing || aj_rule_is_by_name(grant->rule, plan->policy)))
        aj_secret_table_leave_to_user(table, plan->policy, grant->place.real);
    return shown;
}

GString *aj_redact_planned_file(const AjPlan *plan, const AjGrant *grant, const GString *text,
                                AjSecretTable *table, GError **error)
{
    return redact_with(aj_redact, plan, grant, text, table, error);
}

static void free_text(gpointer text)
{
    g_string_free(text, TRUE);
}

gboolean aj_secrets_are_real(const AjPlan *plan)
{
    return aj_policy_number(plan->policy, AJ_SETTING_NETWORK) == AJ_NETWORK_HOST;
}

void aj_secrets_warn_of_real(const char *source, AjSecretTable *table, GPtrArray *warnings)
{
    for (guint i = table->entries->len; i-- > 0;) {
        const AjSecretEntry *entry = table->entries->pdata[i];
        const AjSecret *secret = &entry->secret;

        if (entry->hosts->len == 0 || g_strcmp0(secret->source, source) != 0)
            continue;
        g_ptr_array_add(warnings,
                        g_strdup_printf("the jail holds the real %s of %s, since a placeholder "
                                        "needs the allowlist",
                                        secret->name, source));
        g_ptr_array_remove_index(table->entries, i);
    }
}

static void add_file(const AjPlan *plan, const AjGrant *grant, AjRunInputs *inputs,
                     GPtrArray *warnings)
{
    const char *path = grant->place.real;
    g_autoptr(GString) real = aj_tree_read(AT_FDCWD, path, AJ_MAX_REDACTED_BYTES);
    g_autoptr(GError) failure = NULL;
    g_autoptr(GString) text = NULL;
    gboolean keeps_bound = aj_secrets_are_real(plan) && aj_rule_is_built_in(grant->rule) &&
                           !grant->lends_nothing && !aj_layout_covers_host(plan->layout, grant);

    /* The jail could not read another user's file either. */
    if (real == NULL && errno == EACCES && grant->place.status.st_uid != getuid())
        return;
    if (real == NULL)
        aj_fail_errno(&failure, "cannot read it");
    else
        text = redact_with(keeps_bound ? aj_redact_unbound : aj_redact, plan, grant, real,
                           inputs->secrets, &failure);

    /* Without mounts nothing covers such a file. The back end has named those in the project. */
    if (!(plan->features & AJ_HAS_MOUNTS) && aj_layout_covers_host(plan->layout, grant)) {
        if (!grant->is_untracked && real != NULL && (text == NULL || !g_string_equal(text, real)))
            g_ptr_array_add(warnings,
                            g_strdup_printf("%s is not redacted without namespaces", path));
        aj_secret_table_forget(inputs->secrets, path);
        return;
    }
    if (failure != NULL) {
        g_ptr_array_add(warnings,
                        g_strdup_printf("%s is hidden: %s; correct it, or show it with its "
                                        "secrets: --read %s",
                                        path, failure->message, path));
        return;
    }
    if (keeps_bound)
        aj_secrets_warn_of_real(path, inputs->secrets, warnings);
    g_hash_table_insert(inputs->redacted, g_strdup(path), g_steal_pointer(&text));
}

/* The guard fills the jail's copy later, but the start must know that there are secrets. */
static gboolean add_git_configs(const AjPlan *plan, AjRunInputs *inputs, GError **error)
{
    for (guint i = 0; i < plan->secret_git_configs->len; i++) {
        const char *path = plan->secret_git_configs->pdata[i];
        g_autoptr(GString) real = aj_tree_read(AT_FDCWD, path, AJ_MAX_REDACTED_BYTES);

        if (real == NULL)
            return aj_fail_errno(error, "cannot read %s", path);

        GString *text = aj_git_config_redact(plan->policy, path, real, inputs->secrets, error);
        if (text == NULL)
            return FALSE;
        g_hash_table_insert(inputs->redacted, g_strdup(path), text);
    }
    return TRUE;
}

gboolean aj_secrets_start(const AjPlan *plan, AjRunInputs *inputs, GPtrArray *warnings,
                          GError **error)
{
    const GPtrArray *grants = plan->files->candidates;

    inputs->redacted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_text);
    for (guint i = 0; i < grants->len; i++) {
        const AjGrant *grant = grants->pdata[i];

        if (grant->verdict == AJ_VERDICT_REDACT &&
            g_hash_table_lookup(plan->files->winners, grant->place.real) == grant)
            add_file(plan, grant, inputs, warnings);
    }
    if (!add_git_configs(plan, inputs, error) ||
        !aj_passed_values_redact(plan, inputs, warnings, error))
        return FALSE;

    /* The helper that later reads what the jail writes must hold none of these. */
    if (inputs->secrets->entries->len > 0)
        aj_parse_stop();
    return TRUE;
}

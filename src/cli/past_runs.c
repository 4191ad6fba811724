#include "cli/past_runs.h"

#include "common/error.h"
#include "common/path.h"
#include "common/tree.h"
#include "store/runs.h"

GPtrArray *aj_past_runs_begin(AjInvocation *invocation, AjArguments *arguments, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

    aj_arguments_take_rest(arguments);
    if (!aj_invocation_init(invocation, arguments, error))
        return NULL;

    for (guint i = 0; i < arguments->words->len; i++) {
        if (*(const char *)arguments->words->pdata[i] == '\0') {
            aj_fail(error, "a path is empty; leave it out, or write . for all");
            return NULL;
        }
        g_ptr_array_add(paths,
                        g_canonicalize_filename(arguments->words->pdata[i], invocation->directory));
    }
    return g_steal_pointer(&paths);
}

void aj_past_runs_set_project(AjInvocation *invocation, const char *project)
{
    if (strcmp(project, invocation->project) == 0)
        return;
    g_free(invocation->project);
    invocation->context.project = invocation->project = g_strdup(project);
    invocation->context.project_file = invocation->context.answers_file = NULL;
    invocation->context.grants_file = NULL;
    invocation->context.repository = invocation->project;
}

static gboolean has_checkpoints(const AjStore *store, const char *project)
{
    g_autoptr(AjCheckpointStore) found = aj_checkpoint_store_find(store, project, NULL);
    g_autoptr(GPtrArray) all = found == NULL ? NULL : aj_checkpoint_list(found, project, NULL);

    return all != NULL && aj_checkpoint_choose(all, NULL, NULL) != NULL;
}

static void find_project_again(AjInvocation *invocation)
{
    g_autofree char *directory = g_strdup(invocation->directory);

    while (!has_checkpoints(&invocation->store, directory))
        if (aj_tree_has(directory, ".git") || !aj_path_pop(directory))
            return;
    aj_past_runs_set_project(invocation, directory);
}

AjCheckpointStore *aj_past_runs_open(AjInvocation *invocation, const AjArguments *arguments,
                                     GError **error)
{
    g_autoptr(GError) failure = NULL;

    if (arguments->project == NULL && arguments->run == NULL)
        find_project_again(invocation);

    AjCheckpointStore *store =
        aj_checkpoint_store_find(&invocation->store, invocation->project, &failure);
    if (store == NULL && failure->code == ENOENT)
        aj_fail(error,
                "%s has no checkpoints; an agent's run takes them, and so does any run with --set "
                "jail.checkpoints=on",
                invocation->project);
    else if (store == NULL)
        g_propagate_error(error, g_steal_pointer(&failure));
    return store;
}

AjPolicy *aj_past_run_policy(AjInvocation *invocation, const char *run, GError **error)
{
    g_autoptr(GHashTable) start = aj_run_read_start(&invocation->store, run);
    const char *profiles[] = { start == NULL ? NULL : g_hash_table_lookup(start, "profile"), NULL };
    g_autoptr(GPtrArray) no_options = g_ptr_array_new();
    AjContext *context = &invocation->context;

    if (context->trusted_sources == NULL && context->project_file != NULL)
        context->trusted_sources =
            aj_consent_obtain(&invocation->store, context, AJ_TRUST_REQUIRE, NULL, NULL);
    if (context->trusted_sources == NULL)
        context->project_file = NULL;

    AjPolicy *policy = aj_policy_load(context, profiles, no_options, NULL);
    return policy != NULL ? policy : aj_policy_load(context, profiles + 1, no_options, error);
}

GPtrArray *aj_past_run_watched(AjInvocation *invocation, const char *run, GError **error)
{
    g_autoptr(AjPolicy) policy = aj_past_run_policy(invocation, run, error);

    if (policy == NULL)
        return NULL;

    GPtrArray *patterns = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < policy->rules[AJ_SECTION_FILESYSTEM]->len; i++) {
        const AjRule *rule = policy->rules[AJ_SECTION_FILESYSTEM]->pdata[i];

        if (rule->verdict == AJ_VERDICT_WATCH)
            g_ptr_array_add(patterns, g_strdup(rule->subject));
    }
    return patterns;
}

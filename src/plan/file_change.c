#include "plan/file_change.h"

#include "common/error.h"
#include "common/lookup_error.h"
#include "common/path.h"
#include "plan/file_rules.h"
#include "plan/files.h"
#include "plan/secret_files.h"
#include "plan/secret_grants.h"
#include "plan/ssh_grants.h"
#include "plan/stand_ins.h"
#include "protocol/parse_client.h"

static gboolean has_rule(const AjPolicy *policy, const AjRule *rule)
{
    return g_ptr_array_find(policy->rules[AJ_SECTION_FILESYSTEM], rule, NULL);
}

/* A revoke can also bring back a rule, which the grant had replaced. */
static gboolean is_granted_now(const AjPlan *plan, const AjPlan *old, const AjRule *rule)
{
    return g_ptr_array_find(plan->policy->granted, rule, NULL) &&
           !g_ptr_array_find(old->policy->granted, rule, NULL);
}

/* Adds the new rules' candidates, and marks their paths and those of the rules that are gone. */
static gboolean add_changed_rules(AjPlan *plan, const AjPlan *old, GError **error)
{
    const GPtrArray *rules = plan->policy->rules[AJ_SECTION_FILESYSTEM];
    AjFileMap *map = plan->files;

    if (!aj_ssh_agent_is_lent(old))
        aj_ssh_grants_imply(plan);
    for (guint i = 0; i < rules->len; i++)
        if (!has_rule(old->policy, rules->pdata[i]) &&
            !aj_file_map_add_rule(map, plan->policy, rules->pdata[i],
                                  is_granted_now(plan, old, rules->pdata[i]), error))
            return FALSE;
    for (guint i = 0; i < map->candidates->len; i++)
        g_hash_table_insert(map->changed,
                            g_strdup(((AjGrant *)map->candidates->pdata[i])->place.real),
                            GINT_TO_POINTER(AJ_AREA_CHANGED));
    for (guint i = 0; i < old->files->candidates->len; i++) {
        const AjGrant *grant = old->files->candidates->pdata[i];

        if (grant->rule->origin.layer != AJ_LAYER_IMPLIED
                ? !has_rule(plan->policy, grant->rule)
                : aj_ssh_grants_include(grant) && !aj_ssh_agent_is_lent(plan))
            g_hash_table_insert(map->changed, g_strdup(grant->place.real),
                                GINT_TO_POINTER(AJ_AREA_CHANGED));
    }
    return TRUE;
}

/* A change above the project leaves the project's own mounts as they are. */
static void leave_out(AjFileMap *map, const char *path)
{
    if (path != NULL && !g_hash_table_contains(map->changed, path))
        g_hash_table_insert(map->changed, g_strdup(path), GINT_TO_POINTER(AJ_AREA_CARRIED));
}

/* Whether the rule is a glob that only a link could lead to a changed path. */
static gboolean searches_elsewhere(const AjFileMap *map, const AjRule *rule)
{
    gsize length = strcspn(rule->subject, "*?[");
    g_autofree char *top = g_strndup(rule->subject, length);
    g_auto(AjResolved) place = { 0 };
    GHashTableIter each;

    if (rule->subject[length] == '\0' || strchr(top, '\\') != NULL)
        return FALSE;
    strrchr(top, '/')[1] = '\0';
    aj_resolve(map->resolver, top, &place);
    g_hash_table_iter_init(&each, map->changed);
    for (gpointer path, area; g_hash_table_iter_next(&each, &path, &area);)
        if (GPOINTER_TO_INT(area) == AJ_AREA_CHANGED && aj_path_beneath(path, place.real) != NULL)
            return FALSE;
    return !aj_file_map_plans(map, place.real);
}

/*
 * A search of a whole tree would delay the change, and one that the jail makes fail would prevent
 * it. For such a rule, the links that an earlier plan has found are enough.
 */
static gboolean add_rule_again(AjPlan *plan, const AjPlan *old, const AjRule *rule, GError **error)
{
    if (!searches_elsewhere(plan->files, rule))
        return aj_file_map_add_rule(plan->files, plan->policy, rule, FALSE, error);
    if (aj_rule_is_by_name(rule, plan->policy) ||
        (strstr(rule->subject, "/**") == NULL &&
         aj_file_map_add_rule(plan->files, plan->policy, rule, FALSE, NULL)))
        return TRUE;

    for (guint i = 0; i < old->files->candidates->len; i++) {
        const AjGrant *grant = old->files->candidates->pdata[i];

        if (grant->rule == rule && aj_file_map_plans(plan->files, grant->place.real))
            aj_file_map_add(plan->files, grant->named, rule);
    }
    return TRUE;
}

/* A secret may have appeared since the start, so every rule is resolved again. */
static gboolean add_other_rules(AjPlan *plan, const AjPlan *old, GError **error)
{
    const GPtrArray *rules = plan->policy->rules[AJ_SECTION_FILESYSTEM];

    for (guint i = 0; i < old->files->candidates->len; i++) {
        const AjGrant *grant = old->files->candidates->pdata[i];

        if (!grant->precedes_rules || aj_ssh_grants_include(grant))
            continue;

        AjGrant *again = aj_file_map_imply(plan->files, grant->named, grant->rule->verdict,
                                           grant->rule->overrides, grant->rule->origin.file);
        again->precedes_rules = TRUE;
        again->scratch = grant->scratch;
        if (grant->text != NULL)
            again->text = g_string_chunk_insert(plan->files->texts, grant->text);
    }
    if (aj_ssh_agent_is_lent(old))
        aj_ssh_grants_imply(plan);
    for (guint i = 0; i < rules->len; i++)
        if (has_rule(old->policy, rules->pdata[i]) &&
            !add_rule_again(plan, old, rules->pdata[i], error))
            return FALSE;
    return TRUE;
}

/* Git's files that are new since the start have no private copies, so the guard checks them. */
static void leave_new_git_files(AjFileMap *map, const AjFileMap *old)
{
    for (guint i = 0; i < map->candidates->len; i++) {
        AjGrant *grant = map->candidates->pdata[i];
        const AjGrant *before = aj_file_map_lookup(old, grant->place.real);

        if (grant->verdict == AJ_VERDICT_PROTECT && grant->rule->origin.layer == AJ_LAYER_BASE &&
            aj_is_under_dot_git(grant->place.real) && before != NULL &&
            before->verdict == AJ_VERDICT_WRITE && !aj_is_under_dot_git(before->place.real))
            grant->verdict = AJ_VERDICT_NONE;
    }
}

/* A glob is in force if one of its matches is. */
static gboolean check_in_force(const AjFileMap *map, const AjRule *rule, GError **error)
{
    const AjGrant *failed = NULL;

    for (guint i = 0; i < map->candidates->len; i++) {
        const AjGrant *grant = map->candidates->pdata[i];
        const AjGrant *winner =
            grant->rule == rule ? aj_file_map_lookup(map, grant->place.real) : NULL;

        if (winner != NULL && aj_grant_shows_host(winner) &&
            (winner->verdict == AJ_VERDICT_WRITE || rule->verdict == AJ_VERDICT_READ))
            return TRUE;
        failed = grant->rule == rule ? grant : failed;
    }

    const AjGrant *winner = failed == NULL ? NULL : aj_file_map_lookup(map, failed->place.real);
    g_autofree char *reason = winner == NULL ? NULL : aj_rule_describe(winner->rule);

    if (reason == NULL)
        return aj_fail(error,
                       "%s leads through a link that a jail could have made; name its target",
                       rule->subject);
    return aj_fail(error, "%s cannot be granted, because of %s", failed->place.real, reason);
}

/* Landlock's rule for a socket or a device stays with the file, through whichever mount. */
static gboolean check_lasting_rules(const AjPlan *plan, GError **error)
{
    const GPtrArray *mounts = plan->start->layout->mounts;

    for (guint i = 0; i < mounts->len; i++) {
        const AjMount *mount = mounts->pdata[i];
        const AjMount *now =
            aj_mount_is_special(mount) ? aj_layout_lookup(plan->layout, mount->path) : NULL;

        if (now != NULL && now->kind == AJ_MOUNT_HOST && !aj_mount_is_special(now)) {
            g_autofree char *why =
                g_strdup_printf("it could go on using %s, which it got at its start", mount->path);

            return aj_fail_not_live(error, why);
        }
    }
    return TRUE;
}

static gboolean check_change(const AjPlan *plan, const AjPlan *old, GError **error)
{
    const GPtrArray *rules = plan->policy->rules[AJ_SECTION_FILESYSTEM];
    const char *directory = plan->policy->context->directory;
    gboolean is_grant = FALSE;

    for (guint i = 0; i < rules->len; i++) {
        if (!is_granted_now(plan, old, rules->pdata[i]))
            continue;
        if (!check_in_force(plan->files, rules->pdata[i], error))
            return FALSE;
        is_grant = TRUE;
    }
    /* A process stays in the mount that it has entered. */
    if (!aj_mount_equal(aj_layout_lookup(plan->layout, directory),
                        aj_layout_lookup(old->layout, directory)))
        return aj_fail_not_live(error, "its working directory would need another mount");
    return check_lasting_rules(plan, error) &&
           (!is_grant || aj_stand_ins_check_granted_files(plan, error));
}

/*
 * Taking a mount away could leave files in the host directory beneath it without their masks. Such
 * a mount is replaced instead, by one that shows what is around it.
 */
static void keep_needed_mounts(AjFileMap *map, const AjLayout *previous)
{
    for (guint i = 1; i < previous->mounts->len; i++) {
        const AjMount *mount = previous->mounts->pdata[i];
        const AjGrant *around = aj_file_map_lookup(map, mount->path);

        if (!mount->is_directory || mount->covers_masks ||
            mount->container->kind != AJ_MOUNT_HOST || !aj_file_map_plans(map, mount->path) ||
            !aj_grant_shows_host(around) || strcmp(around->place.real, mount->path) == 0 ||
            !aj_file_map_restricts_beneath(map, mount->path, around->verdict))
            continue;

        AjGrant *grant = aj_file_map_imply(map, mount->path, around->verdict, FALSE,
                                           "as the directory above it");
        if (S_ISDIR(grant->place.status.st_mode) && grant->place.links->len == 0)
            aj_file_map_impose(map, grant);
    }
}

/* These fill parts that a later plan borrows from the start's, so they work on a copy. */
static gboolean complete(AjPlan *plan, const AjPlan *old, GError **error)
{
    AjPlan draft = *plan;
    g_autoptr(GArray) authorities = g_array_new(FALSE, FALSE, sizeof(AjGitAuthority));

    draft.environment = g_strdupv(plan->environment);
    draft.git_authorities = authorities;
    g_ptr_array_unref(plan->overlaid);
    plan->overlaid = draft.overlaid = g_ptr_array_new();
    keep_needed_mounts(plan->files, old->layout);
    aj_files_offer_program(&draft);

    gboolean done = aj_files_complete(&draft, old->layout, error);

    g_strfreev(draft.environment);
    plan->layout = draft.layout;
    /* A worktree inside its bare repository shares that repository's overlay. */
    if (done && old->overlaid->len > 0 &&
        strcmp(plan->overlaid->pdata[0], old->overlaid->pdata[0]) != 0)
        return aj_fail_not_live(error, "its project would need another overlay");
    return done;
}

static gboolean replan(AjPlan *plan, const AjPlan *old, GError **error)
{
    const AjContext *context = plan->policy->context;
    AjFileMap *map = plan->files;

    if (!add_changed_rules(plan, old, error))
        return FALSE;
    leave_out(map, context->project);
    if (plan->repository.is_vouched_for &&
        aj_path_beneath(plan->repository.common_directory, context->project) == NULL)
        leave_out(map, plan->repository.common_directory);
    if (!add_other_rules(plan, old, error) ||
        !aj_secret_grants_add(map, old->files, plan->policy, error))
        return FALSE;
    aj_file_map_drop_unplanned(map);
    leave_new_git_files(map, old->files);
    aj_secret_grants_settle(map, plan->policy, &plan->repository);
    aj_file_map_carry_over(map, old->files);
    for (guint i = 0; i < old->secret_git_configs->len; i++)
        if (!aj_file_map_plans(map, old->secret_git_configs->pdata[i]))
            g_ptr_array_add(plan->secret_git_configs, g_strdup(old->secret_git_configs->pdata[i]));

    if (!aj_file_map_judge(map, plan->policy, &plan->repository, error) ||
        !complete(plan, old, error) || !check_change(plan, old, error))
        return FALSE;
    plan->git_masks = aj_git_masks_renew(map, plan->layout, plan->environment,
                                         plan->start->git_masks, plan->warnings);
    aj_files_warn_of_servers(plan);
    return aj_parse_check(error) && aj_lookup_error_check(error);
}

gboolean aj_file_change_plan(AjPlan *plan, const AjPlan *old, GError **error)
{
    if (!(plan->features & AJ_HAS_MOUNTS))
        return aj_fail_not_live(error, "without namespaces its files are fixed");

    g_autoptr(AjResolver) resolver = aj_resolver_new();
    AjLookupError lookup_error = { 0 };
    AjLookupError *outer = aj_lookup_error_use(&lookup_error);

    aj_file_map_free(plan->files);
    g_clear_pointer(&plan->layout, aj_layout_free);
    g_clear_pointer(&plan->git_masks, aj_git_masks_free);
    g_ptr_array_unref(plan->secret_git_configs);
    plan->secret_git_configs = g_ptr_array_new_with_free_func(g_free);
    plan->files = aj_file_map_new(resolver, old->files->home, old->files->history, plan->warnings);
    plan->files->changed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    /* The helper is not shared between the user's secrets and the jail's input. */
    aj_parse_stop();
    aj_parse_check(NULL);
    gboolean done = replan(plan, old, error);
    aj_parse_stop();

    aj_lookup_error_use(outer);
    plan->files->resolver = NULL;
    for (guint i = plan->warnings->len; i-- > 0;)
        if (g_ptr_array_find_with_equal_func(plan->start->warnings, plan->warnings->pdata[i],
                                             g_str_equal, NULL))
            g_ptr_array_remove_index(plan->warnings, i);
    return done;
}

#include "plan/reach.h"

static AjReach judge_invisible(const AjGrant *grant)
{
    if (grant == NULL)
        return (AjReach){ .note = "no rule grants it; to show it: --read PATH" };
    if (grant->verdict == AJ_VERDICT_PRIVATE)
        return (AjReach){ .rule = grant->rule,
                          .note = "the jail has a private one in its place, and never touches "
                                  "yours; to show that: --read PATH" };
    if (grant->verdict == AJ_VERDICT_COPY)
        return (AjReach){ TRUE, FALSE, grant->rule, "the jail has a copy of its own" };
    if (grant->verdict == AJ_VERDICT_REDACT)
        return (AjReach){ TRUE, FALSE, grant->rule,
                          "the jail sees placeholders for its secrets; to show them: --read PATH" };
    if (grant->is_login)
        return (AjReach){ TRUE, FALSE, grant->rule, "the jail has a copy with placeholders" };

    gboolean synced = grant->verdict == AJ_VERDICT_SYNC;
    return (AjReach){ synced, synced, grant->rule, NULL };
}

static AjReach judge(const AjPlan *plan, const char *real)
{
    const AjGrant *grant = aj_file_map_lookup(plan->files, real);
    const AjMount *mount = aj_layout_lookup(plan->layout, real);

    if (aj_mount_is_git_copy(mount))
        return (AjReach){
            TRUE, FALSE, mount->grant->rule,
            "the jail changes a copy; what could run code reaches yours only if you agree"
        };
    if (mount->kind == AJ_MOUNT_TEXT && aj_grant_shows_host(grant))
        return (AjReach){ TRUE, FALSE, grant->rule, "the jail has a version of its own" };
    if (mount->takes_edits)
        return (AjReach){ TRUE, TRUE, grant->rule,
                          "the jail sees placeholders for its secrets, and can change only the "
                          "other lines; to show them: --read PATH" };
    if (mount->kind != AJ_MOUNT_HOST)
        return judge_invisible(grant);

    AjReach reach = { TRUE, aj_mount_is_writable_host(mount), mount->grant->rule, NULL };
    if (reach.can_write && mount->is_overlaid)
        reach.note = "under review: yours changes only with agentjail apply";
    if (aj_grant_shows_host(grant))
        reach.rule = grant->rule;
    else if (grant != NULL && grant->verdict == AJ_VERDICT_HIDE)
        reach.note = "a rule would hide it, but nothing was there to hide";
    return reach;
}

static void add(GHashTable *table, const char *path, AjReach reach)
{
    g_hash_table_replace(table, g_strdup(path), g_memdup2(&reach, sizeof reach));
}

GHashTable *aj_reach_table_new(const AjPlan *plan)
{
    GHashTable *table = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    GHashTable *const sources[] = { plan->files->winners, plan->layout->mounts_by_path };

    for (gsize i = 0; i < G_N_ELEMENTS(sources); i++) {
        GHashTableIter paths;
        gpointer path;

        g_hash_table_iter_init(&paths, sources[i]);
        while (g_hash_table_iter_next(&paths, &path, NULL))
            if (!g_hash_table_contains(table, path))
                add(table, path, judge(plan, path));
    }
    add(table, "/proc", (AjReach){ .note = "the jail has a /proc of its own" });
    return table;
}

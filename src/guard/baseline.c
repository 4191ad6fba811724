#include "guard/baseline.h"

#include "common/path.h"
#include "common/text.h"
#include "git/control_files.h"
#include "guard/git_copies.h"
#include "guard/search.h"
#include "guard/watched.h"
#include "policy/expand.h"
#include "protocol/parse_client.h"

static gboolean is_writable(const AjPlan *plan, const char *real)
{
    const AjMount *mount = aj_layout_lookup(plan->layout, real);

    return aj_mount_is_writable_host(mount) && !mount->is_overlaid;
}

static void add_once(GPtrArray *list, const char *text)
{
    if (!g_ptr_array_find_with_equal_func(list, text, g_str_equal, NULL))
        g_ptr_array_add(list, g_strdup(text));
}

/* The base profile's rules are left out, since a new repository brings its own hooks and config. */
static void add_absent(const AjPlan *plan, AjInventory *inventory, AjReview *review)
{
    for (guint i = 0; i < plan->files->candidates->len; i++) {
        const AjGrant *grant = plan->files->candidates->pdata[i];
        const char *real = grant->place.real;

        if (grant->verdict != AJ_VERDICT_PROTECT || grant->place.exists ||
            grant->rule->origin.layer <= AJ_LAYER_BASE || grant->place.links->len > 0)
            continue;
        if (is_writable(plan, real))
            g_ptr_array_add(inventory->absent, g_strdup(real));
        if (review != NULL && aj_path_find_above(plan->overlaid, real) >= 0)
            add_once(review->protected, real);
    }
}

/* Exempts what the jail cannot write, and what the user lets it write under a .git. */
static void add_exempt(const AjPlan *plan, AjInventory *inventory)
{
    const GPtrArray *mounts = plan->layout->mounts;
    const GPtrArray *candidates = plan->files->candidates;

    for (guint i = 0; i < mounts->len && (plan->features & AJ_HAS_MOUNTS); i++) {
        const AjMount *mount = mounts->pdata[i];

        if (mount->container != NULL && aj_mount_is_writable_host(mount->container) &&
            !aj_mount_is_writable_host(mount) && !mount->contains_others)
            g_ptr_array_add(inventory->exempt, g_strdup(mount->path));
    }

    for (guint i = 0; i < candidates->len; i++) {
        const AjGrant *grant = candidates->pdata[i];
        const char *real = grant->place.real;

        if (grant->verdict == AJ_VERDICT_WRITE && aj_is_under_dot_git(real) &&
            grant->rule->origin.layer != AJ_LAYER_IMPLIED)
            g_ptr_array_add(inventory->exempt, g_strdup(real));
    }
}

static void add_patterns(const AjPlan *plan, AjInventory *inventory)
{
    const GPtrArray *rules = plan->policy->rules[AJ_SECTION_FILESYSTEM];
    g_autoptr(GPtrArray) control_files = g_ptr_array_new_with_free_func(g_free);

    aj_control_files_find(&plan->repository, inventory->project, control_files);
    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (rule->verdict == AJ_VERDICT_WATCH)
            g_ptr_array_add(inventory->patterns, g_strdup(rule->subject));
    }
    for (guint i = 0; i < control_files->len; i++)
        g_ptr_array_add(inventory->patterns, aj_glob_escape(control_files->pdata[i]));
}

static void move_watched_to_review(AjInventory *inventory, AjReview *review)
{
    g_autofree char *project = aj_glob_escape(inventory->project);
    GHashTableIter files;
    gpointer path;

    for (guint i = inventory->patterns->len; i > 0; i--) {
        if (aj_path_beneath(inventory->patterns->pdata[i - 1], project) == NULL)
            continue;
        add_once(review->watched, inventory->patterns->pdata[i - 1]);
        g_ptr_array_remove_index(inventory->patterns, i - 1);
    }

    /* The files include the targets of watched links, which no pattern names. */
    g_hash_table_iter_init(&files, inventory->files);
    while (g_hash_table_iter_next(&files, &path, NULL)) {
        g_autofree char *pattern = aj_glob_escape(path);

        if (aj_path_beneath(path, inventory->project) == NULL)
            continue;
        add_once(review->watched, pattern);
        g_hash_table_iter_remove(&files);
    }
}

AjInventory *aj_baseline_record(const AjRunContext *run, AjReview *review)
{
    const AjPlan *plan = run->plan;
    const char *project = plan->policy->context->project;
    const char *common = plan->repository.common_directory;
    AjInventory *inventory = aj_inventory_new(run->id, project);

    if (is_writable(plan, project))
        g_ptr_array_add(inventory->roots, g_strdup(project));
    if (common != NULL && aj_path_beneath(common, project) == NULL && is_writable(plan, common))
        g_ptr_array_add(inventory->roots, g_strdup(common));
    add_exempt(plan, inventory);
    add_absent(plan, inventory, review);
    add_patterns(plan, inventory);
    aj_watched_record(inventory);
    if (review != NULL)
        move_watched_to_review(inventory, review);
    return inventory;
}

void aj_baseline_close(const AjStore *store, AjInventory *inventory, AjReportFunc report)
{
    g_autoptr(GError) error = NULL;

    aj_watched_keep_changes(inventory);

    g_autoptr(GList) paths =
        g_list_sort(g_hash_table_get_keys(inventory->files), (GCompareFunc)strcmp);
    for (const GList *path = paths; path != NULL; path = path->next) {
        const char *change = aj_watched_describe_change(
            path->data, g_hash_table_lookup(inventory->files, path->data));
        g_autofree char *what = g_strdup_printf(
            "was %s during the run, and programs outside the jail obey it; to undo that: agentjail "
            "restore",
            change != NULL ? change : "changed");

        report.tell(path->data, what, report.data);
    }
    if (!aj_inventory_close(store, inventory, &error))
        report.tell(inventory->project, error->message, report.data);
}

const char *aj_baseline_short_path(const AjInventory *inventory, const char *path)
{
    const char *name = aj_path_beneath(path, inventory->project);

    return name != NULL && *name != '\0' ? name : path;
}

static void tell_of_killed_run(const char *path, const char *what, gpointer data)
{
    const AjInventory *inventory = data;

    aj_say("run %s was killed: %s %s", inventory->run, aj_baseline_short_path(inventory, path),
           what);
}

void aj_baseline_recover(const AjStore *store, const char *project)
{
    g_autoptr(GError) damage = NULL;
    g_autoptr(GPtrArray) dead = aj_inventory_claim_dead(store, project, &damage);

    if (damage != NULL)
        aj_say("warning: %s", damage->message);

    for (guint i = 0; i < dead->len; i++) {
        AjInventory *inventory = dead->pdata[i];
        AjReportFunc report = { tell_of_killed_run, NULL, inventory };
        AjSavedFiles quarantine = { store, inventory->run, AJ_SAVED_QUARANTINE };
        g_autoptr(GPtrArray) unreported = aj_saved_files_list(&quarantine);
        g_autoptr(AjInspector) inspector = aj_inspector_new(store, inventory, NULL, report);
        g_autoptr(AjSearch) search = aj_search_new(inspector, inventory->roots);

        for (guint j = 0; j < unreported->len; j++)
            tell_of_killed_run(((const AjSavedFile *)unreported->pdata[j])->path,
                               "is in quarantine; if it is yours: agentjail restore --quarantined",
                               inventory);
        aj_search_finish(search, TRUE, G_MAXINT64);
        aj_inspector_finish(inspector);
        aj_git_copies_recover(store, inventory->project, inventory->run, report);
        aj_baseline_close(store, inventory, report);
    }

    /* What the helper failed on is in quarantine now, and must not fail the next plan too. */
    aj_parse_stop();
    aj_parse_check(NULL);
}

#include "guard/baseline.h"

#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/control_files.h"
#include "guard/disarm.h"
#include "guard/git_copies.h"
#include "guard/old_commits.h"
#include "guard/originals.h"
#include "guard/question.h"
#include "guard/search.h"
#include "guard/watched.h"
#include "plan/secret_grants.h"
#include "policy/expand.h"
#include "protocol/parse_client.h"
#include "store/summaries.h"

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
static gboolean must_stay_absent(const AjGrant *grant)
{
    return grant->verdict == AJ_VERDICT_PROTECT && !grant->place.exists &&
           grant->rule->origin.layer > AJ_LAYER_BASE && grant->place.links->len == 0;
}

static void add_absent(const AjPlan *plan, AjInventory *inventory)
{
    for (guint i = 0; i < plan->files->candidates->len; i++) {
        const AjGrant *grant = plan->files->candidates->pdata[i];

        if (must_stay_absent(grant) && is_writable(plan, grant->place.real))
            g_ptr_array_add(inventory->lists[AJ_LIST_ABSENT], g_strdup(grant->place.real));
    }
}

void aj_baseline_protect_in_review(const AjPlan *plan, AjReview *review)
{
    for (guint i = 0; i < plan->files->candidates->len; i++) {
        const AjGrant *grant = plan->files->candidates->pdata[i];

        if (must_stay_absent(grant) && aj_path_find_above(plan->overlaid, grant->place.real) >= 0)
            add_once(review->protected, grant->place.real);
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
            g_ptr_array_add(inventory->lists[AJ_LIST_EXEMPT], g_strdup(mount->path));
    }

    for (guint i = 0; i < candidates->len; i++) {
        const AjGrant *grant = candidates->pdata[i];
        const char *real = grant->place.real;

        if (grant->verdict == AJ_VERDICT_WRITE && aj_is_under_dot_git(real) &&
            grant->rule->origin.layer != AJ_LAYER_IMPLIED)
            g_ptr_array_add(inventory->lists[AJ_LIST_EXEMPT], g_strdup(real));
    }
}

static void add_patterns(const AjPlan *plan, AjInventory *inventory)
{
    const GPtrArray *rules = plan->policy->rules[AJ_SECTION_FILESYSTEM];
    g_autoptr(GPtrArray) control_files = g_ptr_array_new_with_free_func(g_free);

    aj_control_files_find(&plan->repository, plan->repository.checkout, control_files);
    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (rule->verdict == AJ_VERDICT_WATCH)
            g_ptr_array_add(inventory->lists[AJ_LIST_PATTERNS], g_strdup(rule->subject));
    }
    for (guint i = 0; i < control_files->len; i++)
        g_ptr_array_add(inventory->lists[AJ_LIST_PATTERNS],
                        aj_glob_escape(control_files->pdata[i]));
}

static void add_writable(const AjPlan *plan, AjInventory *inventory)
{
    for (guint i = 0; i < plan->layout->mounts->len; i++) {
        const AjMount *mount = plan->layout->mounts->pdata[i];

        if (aj_mount_is_writable_host(mount) && !mount->is_overlaid)
            g_ptr_array_add(inventory->lists[AJ_LIST_WRITABLE], g_strdup(mount->path));
    }
}

static void add_roots(const AjPlan *plan, AjInventory *inventory)
{
    const char *project = plan->policy->context->project;
    const char *common = plan->repository.common_directory;

    if (is_writable(plan, project))
        g_ptr_array_add(inventory->lists[AJ_LIST_ROOTS], g_strdup(project));
    if (common != NULL && aj_path_beneath(common, project) == NULL && is_writable(plan, common))
        g_ptr_array_add(inventory->lists[AJ_LIST_ROOTS], g_strdup(common));
}

static char *read_boot_id(void)
{
    char *id;

    return g_file_get_contents("/proc/sys/kernel/random/boot_id", &id, NULL, NULL) ? id
                                                                                   : g_strdup("");
}

AjInventory *aj_baseline_new(const AjRunContext *run, AjReview *review)
{
    const AjPlan *plan = run->plan;
    const char *project = plan->policy->context->project;
    const char *common = plan->repository.common_directory;
    AjInventory *inventory = aj_inventory_new(run->id, project);

    add_roots(plan, inventory);
    if (common != NULL) {
        g_free(inventory->git_directory);
        inventory->git_directory = g_strdup(plan->repository.git_directory);
    }
    g_free(inventory->boot);
    inventory->boot = read_boot_id();
    add_writable(plan, inventory);
    add_exempt(plan, inventory);
    add_absent(plan, inventory);
    if (review != NULL)
        aj_baseline_protect_in_review(plan, review);
    add_patterns(plan, inventory);
    aj_unsearched_load(run->store, inventory);
    return inventory;
}

/* What a jail that runs already has done is not the user's, so its starting point is taken over. */
static void inherit(AjInventory *inventory, const AjInventory *other)
{
    inventory->busy_since = MIN(other->started, other->busy_since);
    g_ptr_array_extend(inventory->lists[AJ_LIST_BASES], other->lists[AJ_LIST_BASES],
                       (GCopyFunc)(void *)g_strdup, NULL);
    g_ptr_array_extend(inventory->lists[AJ_LIST_TIPS], other->lists[AJ_LIST_TIPS],
                       (GCopyFunc)(void *)g_strdup, NULL);
}

gboolean aj_baseline_record(const AjStore *store, AjInventory *inventory, AjReview *review,
                            GError **error)
{
    g_autoptr(AjInventory) other = aj_inventory_load_other(store, inventory);
    g_autofree char *project = aj_glob_escape(inventory->project);
    const GPtrArray *patterns = inventory->lists[AJ_LIST_PATTERNS];

    if (other != NULL)
        inherit(inventory, other);
    else
        aj_old_commits_record(inventory);
    aj_watched_record(inventory);
    for (guint i = 0; review != NULL && i < patterns->len; i++)
        if (aj_path_beneath(patterns->pdata[i], project) != NULL)
            add_once(review->watched, patterns->pdata[i]);
    if (inventory->lists[AJ_LIST_WATCHED]->len == 0)
        return TRUE;

    g_autofree char *id =
        aj_originals_take(store, inventory, inventory->lists[AJ_LIST_WATCHED], error);
    if (id != NULL)
        aj_inventory_add_checkpoint(inventory, id);
    return id != NULL;
}

static gboolean contains(GPtrArray *list, const char *text)
{
    return g_ptr_array_find_with_equal_func(list, text, g_str_equal, NULL);
}

/* A grant replaces the `watch` rule for its path. Git's settings may name that path too. */
static void add_unwatched(const AjPlan *plan, const GPtrArray *patterns, GPtrArray *exempt)
{
    for (guint i = 0; i < plan->files->candidates->len; i++) {
        const AjGrant *grant = plan->files->candidates->pdata[i];
        guint count = 0;

        if (grant->verdict != AJ_VERDICT_WRITE || grant->rule->origin.layer != AJ_LAYER_OPTIONS ||
            !aj_is_watched(plan->start->policy, grant->named) ||
            aj_is_watched(plan->policy, grant->named))
            continue;
        for (guint j = 0; j < patterns->len; j++)
            count += aj_path_beneath(patterns->pdata[j], grant->rule->subject) != NULL ||
                     aj_path_beneath(grant->rule->subject, patterns->pdata[j]) != NULL;
        if (count == 1)
            add_once(exempt, grant->place.real);
    }
}

static gboolean has_writable_beneath(const AjInventory *inventory, const char *path)
{
    const GPtrArray *writable = inventory->lists[AJ_LIST_WRITABLE];

    for (guint i = 0; i < writable->len; i++)
        if (aj_path_beneath(writable->pdata[i], path) != NULL)
            return TRUE;
    return FALSE;
}

/* A path stays exempt only if the jail has never been able to write in it, or is meant to. */
static void merge_lists(AjInventory *inventory, const AjInventory *now, const AjPlan *plan)
{
    static const AjInventoryList growing[] = { AJ_LIST_ROOTS, AJ_LIST_WRITABLE, AJ_LIST_ABSENT };
    GPtrArray *exempt = inventory->lists[AJ_LIST_EXEMPT];

    for (gsize i = 0; i < G_N_ELEMENTS(growing); i++)
        for (guint j = 0; j < now->lists[growing[i]]->len; j++)
            add_once(inventory->lists[growing[i]], now->lists[growing[i]]->pdata[j]);
    for (guint i = exempt->len; i-- > 0;)
        if ((is_writable(plan, exempt->pdata[i]) || has_writable_beneath(now, exempt->pdata[i])) &&
            !contains(now->lists[AJ_LIST_EXEMPT], exempt->pdata[i]))
            g_ptr_array_remove_index(exempt, i);
    for (guint i = 0; i < now->lists[AJ_LIST_EXEMPT]->len; i++)
        if (is_writable(plan, now->lists[AJ_LIST_EXEMPT]->pdata[i]))
            add_once(exempt, now->lists[AJ_LIST_EXEMPT]->pdata[i]);
}

gboolean aj_baseline_follow(const AjRunContext *run, AjInventory *inventory, GError **error)
{
    g_autoptr(AjInventory) now = aj_inventory_new(run->id, inventory->project);
    g_autoptr(AjInventory) earlier = aj_inventory_new(run->id, inventory->project);
    g_autoptr(GPtrArray) added = g_ptr_array_new();

    for (AjInventoryList list = 0; list < AJ_LIST_COUNT; list++)
        g_ptr_array_extend(earlier->lists[list], inventory->lists[list],
                           (GCopyFunc)(void *)g_strdup, NULL);
    add_roots(run->plan, now);
    add_writable(run->plan, now);
    add_exempt(run->plan, now);
    add_absent(run->plan, now);
    add_unwatched(run->plan, inventory->lists[AJ_LIST_PATTERNS], now->lists[AJ_LIST_EXEMPT]);
    merge_lists(inventory, now, run->plan);

    g_autoptr(GPtrArray) after = aj_watched_list(inventory, FALSE);
    for (guint i = 0; i < after->len; i++)
        if (!aj_watched_is_writable(earlier, after->pdata[i]))
            g_ptr_array_add(added, after->pdata[i]);

    g_autofree char *id =
        added->len == 0 ? NULL : aj_originals_take(run->store, inventory, added, error);

    for (guint i = 0; id != NULL && i < added->len; i++)
        add_once(inventory->lists[AJ_LIST_WATCHED], added->pdata[i]);
    if (id != NULL)
        aj_inventory_add_checkpoint(inventory, id);
    aj_inventory_update(inventory);
    return id != NULL || added->len == 0;
}

typedef struct {
    const AjStore *store;
    const AjInventory *inventory;
} Recovery;

static void tell_of_killed_run(const char *path, const char *what, gpointer data)
{
    const Recovery *recovery = data;
    const AjInventory *inventory = recovery->inventory;

    aj_stored_summary_add_warning(recovery->store, inventory->project, inventory->run, "%s %s",
                                  aj_path_shorten(path, inventory->project), what);
}

/* The period ends before the recovery, whose own moves change the ctime of every hard link. */
static void note_restart(AjInventory *inventory)
{
    g_autofree char *boot = read_boot_id();
    struct timespec uptime;

    if (*boot == '\0' || *inventory->boot == '\0' || strcmp(boot, inventory->boot) == 0)
        return;
    clock_gettime(CLOCK_BOOTTIME, &uptime);

    gint64 restart = g_get_real_time() * 1000 - aj_nanoseconds(&uptime);
    if (restart > inventory->started)
        inventory->dead = (AjPeriod){ restart, aj_file_time_now() - 1 };
}

static void recover(const AjStore *store, AjInventory *inventory)
{
    Recovery recovery = { store, inventory };
    AjReportFunc report = { tell_of_killed_run, NULL, &recovery };
    g_autoptr(AjInspector) inspector = aj_inspector_new(store, inventory, report);
    g_autoptr(AjSearch) search = aj_search_new(inspector, inventory->lists[AJ_LIST_ROOTS]);
    g_autoptr(GError) error = NULL;

    note_restart(inventory);
    aj_search_finish(search, TRUE, G_MAXINT64);
    aj_inspector_finish(inspector);
    aj_git_copies_recover(store, inventory->project, inventory->run, report);
    if (!aj_disarm(store, inventory, &error))
        tell_of_killed_run(inventory->project, error->message, &recovery);

    g_autoptr(AjHeld) held = aj_held_open(store, inventory->project, FALSE, NULL);
    g_autofree char *line = held == NULL ? NULL : aj_describe_held(held, inventory->run);

    if (line != NULL)
        aj_stored_summary_add_warning(store, inventory->project, inventory->run,
                                      "the run was killed: %s", line);
}

void aj_baseline_recover(const AjStore *store, const char *project)
{
    g_autoptr(GError) damage = NULL;
    g_autoptr(GPtrArray) dead = aj_inventory_claim_dead(store, project, &damage);

    if (damage != NULL)
        aj_say("warning: %s", damage->message);
    for (guint i = 0; i < dead->len; i++)
        recover(store, dead->pdata[i]);

    /* What the helper failed on is in quarantine now, and must not fail the next plan too. */
    aj_parse_stop();
    aj_parse_check(NULL);
}

#include "run/prepare.h"

#include <unistd.h>

#include "common/path.h"
#include "common/process.h"
#include "common/text.h"
#include "common/tree.h"
#include "jail/copy.h"
#include "jail/streams.h"
#include "review/overlay.h"
#include "run/renamed_home.h"
#include "secrets/table.h"
#include "store/homes.h"
#include "store/places.h"
#include "store/projects.h"

static gboolean check_and_warn(AjRun *run, GError **error)
{
    const AjPlan *plan = run->request->plan;

    if (run->request->starter == NULL && !aj_streams_check(error))
        return FALSE;

    aj_summary_print_unshown(run->request->store, run->policy->context->project,
                             run->request->quiet);
    for (guint i = 0; i < plan->warnings->len; i++)
        aj_say("warning: %s", (const char *)plan->warnings->pdata[i]);
    return TRUE;
}

static gboolean note_untracked(const AjRun *run, const AjGrant *grant, GError **error)
{
    const char *name = aj_path_shorten(grant->named, run->policy->context->project);

    aj_summary_add_standing_notice(
        run->decider->summary,
        "%s was hidden; to show it: --read %s, or under [filesystem]: %s = read", name, name, name);
    return aj_places_record_untracked(run->request->store, grant->place.real, error);
}

/* A program that sends such a placeholder is refused by its server, and cannot say why. */
static void note_unbound(const AjRun *run, const char *path)
{
    const GPtrArray *entries = run->request->inputs->secrets->entries;
    g_autofree char *key = NULL;
    guint count = 0;

    for (guint i = 0; i < entries->len; i++) {
        const AjSecretEntry *entry = entries->pdata[i];
        gboolean is_variable = aj_text_matches("(.*\\.)?[A-Z][A-Z\\d_]*", entry->secret.name);

        /* The agent's own records can look like secrets too, and nobody misses those. */
        if (entry->hosts->len > 0 || g_strcmp0(entry->secret.source, path) != 0 ||
            (!is_variable && strstr(entry->secret.name, "mcp") == NULL))
            continue;
        count++;
        if (key == NULL && is_variable)
            key = aj_secret_rule_name(entry->secret.name);
    }
    if (count == 0 || run->request->quiet)
        return;

    const char *name = key != NULL ? key : "NAME";
    g_autofree char *notice = g_strdup_printf(
        "%s has %u secret%s that no host gets (see agentjail explain); to send one: agentjail "
        "grant --set secrets.%s=HOST, or under [secrets]: %s = HOST",
        path, count, count == 1 ? "" : "s", name, name);
    if (aj_places_claim_notice(run->request->store, notice))
        aj_summary_add_notice(run->decider->summary, "%s", notice);
}

/* A jail could remove a granted checkout's .git, so that the next run covers no secret there. */
static gboolean record_checkout(const AjRun *run, const AjMount *mount, GError **error)
{
    g_autofree char *dot_git = g_build_filename(mount->path, ".git", NULL);

    return aj_rule_is_built_in(mount->grant->rule) || !aj_tree_has(mount->path, ".git") ||
           aj_places_record_untracked(run->request->store, dot_git, error);
}

gboolean aj_prepare_record_mounts(const AjRun *run, GError **error)
{
    const GPtrArray *mounts = run->context.plan->layout->mounts;
    const GPtrArray *borrowed = run->context.plan->files->borrowed;

    for (guint i = 0; i < borrowed->len; i++)
        if (!aj_places_record_borrowed(run->request->store, borrowed->pdata[i], error))
            return FALSE;
    for (guint i = 0; i < mounts->len; i++) {
        const AjMount *mount = mounts->pdata[i];

        if (mount->grant == NULL || mount->grant->is_carried)
            continue;
        if (aj_mount_is_writable_host(mount) && !S_ISCHR(mount->grant->place.status.st_mode) &&
            (!aj_places_record(run->request->store, mount->path, error) ||
             !record_checkout(run, mount, error)))
            return FALSE;
        if ((run->request->plan->features & AJ_HAS_MOUNTS) && mount->kind == AJ_MOUNT_TEXT &&
            mount->grant->is_untracked && !note_untracked(run, mount->grant, error))
            return FALSE;
    }
    return TRUE;
}

gboolean aj_prepare_record_places(const AjRun *run, GError **error)
{
    const AjLayout *layout = run->request->plan->layout;

    if (!aj_prepare_record_mounts(run, error))
        return FALSE;
    /* A secret among granted files, as in another project's environment, is not for this jail. */
    for (guint i = 0; i < layout->seeds->len; i++) {
        const AjGrant *grant = ((const AjSeed *)layout->seeds->pdata[i])->grant;

        if (grant->verdict == AJ_VERDICT_REDACT && !aj_layout_covers_host(layout, grant))
            note_unbound(run, grant->place.real);
    }
    return aj_projects_note(run->request->store, run->policy->context->project,
                            run->policy->context->repository, error) &&
           aj_places_record(run->request->store, run->policy->context->project, error);
}

static void prepare_overlays(AjRun *run, AjPrepared *prepared)
{
    /* The second is for the repository, which a grant may put under review. */
    guint count = run->request->review != NULL ? 2 : 0;

    prepared->overlays = g_new0(AjOverlayStorage, count + 1);
    for (guint i = 0; i < count; i++)
        prepared->overlays[i] = (AjOverlayStorage){ aj_review_upper_path(run->request->review, i),
                                                    aj_review_work_path(run->request->review, i) };
    run->launch.storage.overlays = prepared->overlays;
}

/* In a review the overlay is the jail's copy of a git config. */
static gboolean cover_git_configs(const AjRunRequest *request, GError **error)
{
    const GPtrArray *paths = request->plan->secret_git_configs;

    for (guint i = 0; request->review != NULL && i < paths->len; i++)
        if (!aj_overlay_cover(request->review, paths->pdata[i],
                              aj_run_inputs_redacted(request->inputs, paths->pdata[i]), error))
            return FALSE;
    return TRUE;
}

static gboolean seed_kept_home(const AjRun *run, const char *path, GError **error)
{
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    gboolean done = aj_copy_seeds_to_kept_home(run->request->plan, run->request->inputs, path,
                                               run->id, warnings, error);

    for (guint i = 0; i < warnings->len; i++)
        aj_summary_add_warning(run->decider->summary, "%s", (const char *)warnings->pdata[i]);
    return done;
}

static gboolean prepare_caches(AjRun *run, AjPrepared *prepared, const char *name, GError **error)
{
    const GPtrArray *mounts = run->request->plan->layout->mounts;

    prepared->caches =
        aj_home_open(run->request->store, run->policy->context->repository, name, error);
    run->launch.storage.caches = prepared->caches;
    for (guint i = 0; prepared->caches != NULL && i < mounts->len; i++) {
        const AjMount *mount = mounts->pdata[i];

        if (mount->is_cache)
            aj_home_hand_over(prepared->kept_home, prepared->caches, mount->source, run->id);
    }
    return prepared->caches != NULL;
}

static gboolean prepare_kept_home(AjRun *run, AjPrepared *prepared, GError **error)
{
    const AjPlan *plan = run->request->plan;
    /* Without mounts the home holds links in place of mount points, so it is a separate one. */
    g_autofree char *name = g_strconcat(
        run->request->profile, !(plan->features & AJ_HAS_MOUNTS) ? "-no-namespaces" : "", NULL);

    prepared->kept_home =
        aj_home_open(run->request->store, run->policy->context->project, name, error);
    run->launch.storage.kept_home = prepared->kept_home;
    return prepared->kept_home != NULL &&
           aj_renamed_home_update(plan, prepared->kept_home, error) &&
           seed_kept_home(run, prepared->kept_home, error) &&
           (plan->caches->len == 0 || prepare_caches(run, prepared, name, error));
}

static gboolean prepare_storage(AjRun *run, AjPrepared *prepared, GError **error)
{
    const AjStore *store = run->request->store;

    prepare_overlays(run, prepared);
    if (!cover_git_configs(run->request, error) ||
        !aj_git_copies_make_directory(store, run->id, run->request->plan, &prepared->git_copies,
                                      error))
        return FALSE;
    run->launch.storage.git_copies = prepared->git_copies.path;
    if (aj_policy_number(run->policy, AJ_SETTING_HOME) == AJ_HOME_PERSISTENT &&
        !prepare_kept_home(run, prepared, error))
        return FALSE;
    if (!(run->request->plan->features & AJ_HAS_MOUNTS) ||
        aj_policy_number(run->policy, AJ_SETTING_SCRATCH) == AJ_SCRATCH_DISK) {
        prepared->scratch = aj_scratch_new(store, run->id, error);
        if (prepared->scratch == NULL)
            return FALSE;
        run->launch.storage.scratch = prepared->scratch->path;
    }
    return TRUE;
}

static gboolean prepare_machine(AjRun *run, GError **error)
{
    const AjMachine *machine = &run->request->plan->machine;

    if (!aj_jail_cgroup_create(&run->cgroup, run->request->plan, run->id, run->decider->summary,
                               error))
        return FALSE;

    run->launch.limits = &run->cgroup.limits;
    run->launch.tries_bpf_gate = machine->attach_program != NULL && run->cgroup.cgroup != NULL;
    run->launch.gate = machine->other_gate;
    run->launch.storage.memory_size = run->cgroup.limits.of[AJ_LIMIT_SCRATCH].amount;
    return TRUE;
}

void aj_prepare_process(AjRun *run)
{
    static const struct sigaction by_default = { .sa_handler = SIG_DFL };
    AjLaunch *launch = &run->launch;

    *launch = (AjLaunch){ .backend = run->request->backend,
                          .plan = run->request->plan,
                          .inputs = run->request->inputs,
                          .run_id = run->id,
                          .name = run->context.name,
                          .learns = run->request->refusals != NULL };
    sigaction(SIGCHLD, &by_default, &launch->child_action);
    aj_process_raise_descriptor_limit(&launch->descriptor_limit);
    /* A started jail gets its own terminal in place of each of the caller's streams. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        launch->is_terminal[fd] = run->request->starter != NULL || isatty(fd);
}

gboolean aj_prepare_launch(AjRun *run, AjPrepared *prepared, GError **error)
{
    return check_and_warn(run, error) && prepare_machine(run, error) &&
           prepare_storage(run, prepared, error);
}

void aj_prepared_clear(AjPrepared *prepared)
{
    g_clear_pointer(&prepared->scratch, aj_scratch_free);
    aj_git_copies_remove_directory(&prepared->git_copies);
    for (AjOverlayStorage *each = prepared->overlays; each != NULL && each->upper != NULL; each++) {
        g_free(each->upper);
        g_free(each->work);
    }
    g_clear_pointer(&prepared->overlays, g_free);
    g_clear_pointer(&prepared->kept_home, g_free);
    g_clear_pointer(&prepared->caches, g_free);
}

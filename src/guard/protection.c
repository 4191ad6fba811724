#include "guard/protection.h"

#include <sys/prctl.h>

#include "common/error.h"
#include "common/path.h"
#include "common/tree.h"
#include "guard/baseline.h"
#include "guard/disarm.h"
#include "guard/git_copies.h"
#include "guard/kept_mounts.h"
#include "guard/masks.h"
#include "guard/new_secrets.h"
#include "guard/other_packages.h"
#include "guard/redacted.h"
#include "guard/revoked.h"
#include "guard/search.h"
#include "guard/staged_masks.h"
#include "jail/live_mounts.h"
#include "protocol/init_protocol.h"
#include "protocol/parse_client.h"

enum {
    /* Closing an inotify instance takes milliseconds, so the shortest runs never open one. */
    WATCH_AFTER_MS = 30,
    /* How long the jail is stopped for a save that may follow, and how long it then runs. */
    AWAIT_SAVE_US = 10000,
    AWAIT_SAVE_STEP_US = 250,
    REST_US = 200000,
    LAST_SEARCH_US = 3 * G_USEC_PER_SEC,
    MAX_UNSEARCHED_RUNS = 1000,
};

struct AjProtection {
    const AjRunContext *run;
    AjDecider *decider;
    const AjSecretTable *secrets;
    const AjLaunch *launch;
    const AjJail *jail;
    const AjCgroup *cgroup;
    const int *handles;
    AjInventory *inventory;
    AjInspector *inspector;
    AjLiveMounts *mounts;   /* NULL in a jail that has none */
    const AjLayout *layout; /* the one that the mounts match, or NULL; only compared */
    AjMasks *masks;
    AjRedacted *redacted;
    AjNewSecrets *new_secrets; /* may be NULL */
    AjGitCopies *git_copies;
    GHashTable *first_index; /* NULL unless the project is one package of a checkout */
    AjSearch *search;
    AjDirectoryWatch *watch; /* this and the next are NULL until the timer fires */
    AjUserEdits *edits;
    guint timer;
    AjFrozen frozen;
    gboolean cgroup_is_frozen;
    gint64 rests_until; /* monotonic */
    gboolean jail_runs;
    gboolean needs_finish;
    GError *failure;
};

static void tell(const char *path, const char *what, gpointer data)
{
    const AjProtection *protection = data;

    aj_audit_record(protection->decider->audit, &(AjEvent){ "protect", path, .reason = what });
    aj_summary_add_warning(protection->decider->summary, "%s %s",
                           aj_path_shorten(path, protection->inventory->project), what);
}

static void end_the_run(const GError *cause, gpointer data)
{
    AjProtection *protection = data;

    if (protection->failure == NULL)
        aj_fail(&protection->failure, "the run was ended, since %s; check that, and start it again",
                cause->message);
    if (protection->jail_runs)
        aj_jail_abort(protection->jail);
    protection->jail_runs = FALSE;
}

/* A cgroup stops at once. Signals must reach each parent before its children. */
static gboolean freeze_cgroup(AjProtection *protection)
{
    protection->cgroup_is_frozen = protection->jail_runs && protection->cgroup != NULL &&
                                   aj_cgroup_freeze(protection->cgroup, TRUE);
    return protection->cgroup_is_frozen;
}

static void resume(AjProtection *protection)
{
    g_autoptr(GError) error = NULL;

    aj_freezer_continue(protection->handles[AJ_HANDLE_PROC], &protection->frozen);
    if (protection->cgroup_is_frozen && !aj_cgroup_freeze(protection->cgroup, FALSE)) {
        aj_fail(&error, "its cgroup could not be thawed");
        end_the_run(error, protection);
    }
    protection->cgroup_is_frozen = FALSE;
}

static void check_kept_mounts(AjProtection *protection)
{
    const AjPlan *plan = protection->run->plan;

    if (protection->jail_runs && protection->watch != NULL && protection->mounts != NULL &&
        protection->layout == plan->layout)
        aj_kept_mounts_check(protection->mounts, plan, aj_masks_list_added(protection->masks),
                             protection->handles[AJ_HANDLE_ROOT], protection->watch,
                             (AjReportFunc){ tell, NULL, protection });
}

/* `name` is what has changed, or NULL if anything may have. */
static void check_masks(AjProtection *protection, const char *name)
{
    g_autoptr(GPtrArray) renewed = g_ptr_array_new();
    g_autoptr(GError) error = NULL;

    if (protection->watch != NULL) {
        aj_masks_watch(protection->masks, protection->watch,
                       protection->inventory->lists[AJ_LIST_ABSENT]);
        aj_redacted_watch(protection->redacted, protection->watch);
    }
    if (protection->jail_runs && (protection->run->plan->features & AJ_HAS_MOUNTS)) {
        if (aj_masks_renew(protection->masks, renewed,
                           protection->cgroup_is_frozen ? NULL : &protection->frozen, &error)) {
            /* A server that has seen the event must find the new values when it goes on. */
            aj_redacted_note(protection->redacted, renewed->len > 0 ? NULL : name);
            resume(protection);
        } else {
            end_the_run(error, protection);
        }
    }
    for (guint i = 0; i < renewed->len; i++)
        aj_audit_record(protection->decider->audit,
                        &(AjEvent){ "protect", renewed->pdata[i], .reason = "was masked again" });
    aj_inspector_check_absent(protection->inspector);
}

static void check_mounts(AjProtection *protection)
{
    check_kept_mounts(protection);
    check_masks(protection, NULL);
    aj_git_copies_merge_soon(protection->git_copies);
}

static void tell_of_new_mask(const char *path, const char *what, gpointer data)
{
    AjProtection *protection = data;

    check_masks(protection, strrchr(path, '/') + 1);
    aj_audit_record(protection->decider->audit, &(AjEvent){ "protect", path, .reason = what });
}

static void note_name(const char *directory, const char *name, gpointer data)
{
    const AjProtection *protection = data;

    if (protection->new_secrets != NULL && protection->jail_runs)
        aj_new_secrets_note(protection->new_secrets, directory, name);
}

static void on_change(const char *directory, const char *name, gboolean is_directory, gpointer data)
{
    AjProtection *protection = data;

    if (name == NULL ||
        (directory == NULL && aj_kept_mounts_have_name(protection->run->plan, name)))
        check_kept_mounts(protection);
    if (name == NULL ||
        (aj_redacted_has_name(protection->redacted, name) && freeze_cgroup(protection)) ||
        aj_masks_watch_name(protection->masks, name))
        check_masks(protection, name);
    else
        aj_redacted_note(protection->redacted, name);
    if (name != NULL && directory != NULL && !is_directory)
        note_name(directory, name, protection);
    if (name != NULL && directory != NULL && is_directory && protection->new_secrets != NULL &&
        protection->jail_runs) {
        g_autofree char *path = g_build_filename(directory, name, NULL);

        aj_new_secrets_watch(protection->new_secrets, path);
    }
    /* A hooks directory is watched without a path. */
    if (name == NULL || directory == NULL || g_str_has_prefix(name, "config"))
        aj_git_copies_merge_soon(protection->git_copies);
    if (protection->edits != NULL)
        aj_user_edits_note(protection->edits);
    aj_search_note(protection->search, directory, name, is_directory);
}

/*
 * Only a program outside can open a redacted file. One such as sed -i then replaces it, and a
 * watcher in the jail would read the new file sooner than agentjail could mask it.
 */
static void on_open(gpointer data)
{
    AjProtection *protection = data;
    gint64 start = g_get_monotonic_time();

    if (!protection->jail_runs || start < protection->rests_until)
        return;
    if (!freeze_cgroup(protection))
        aj_freezer_stop_promptly(protection->handles[AJ_HANDLE_PROC], &protection->frozen);
    while (!aj_masks_need_renewal(protection->masks)) {
        if (g_get_monotonic_time() > start + AWAIT_SAVE_US) {
            protection->rests_until = start + REST_US;
            break;
        }
        g_usleep(AWAIT_SAVE_STEP_US);
    }
    check_masks(protection, "");
}

static gboolean on_poll(gpointer data)
{
    AjProtection *protection = data;

    check_mounts(protection);
    aj_search_recheck(protection->search);
    return G_SOURCE_CONTINUE;
}

static gboolean start_watching(gpointer data)
{
    AjProtection *protection = data;

    protection->timer = 0;
    protection->watch =
        aj_directory_watch_new((AjWatchHandlers){ on_change, on_open, on_poll, protection });
    aj_git_copies_watch(protection->git_copies, protection->watch);
    check_mounts(protection);
    if (protection->inventory->lists[AJ_LIST_ROOTS]->len > 0)
        protection->edits = aj_user_edits_new(
            protection->run->store, protection->inventory, protection->jail->pid,
            protection->run->plan->features & AJ_HAS_OWN_PIDS ? protection->handles[AJ_HANDLE_PROC]
                                                              : -1,
            protection->watch);
    aj_inspector_use_edits(protection->inspector, protection->edits);
    aj_inspector_begin_leases(protection->inspector, protection->jail->pid);
    protection->new_secrets =
        aj_new_secrets_new(&(AjNewSecretsParts){ protection->decider,
                                                 protection->handles,
                                                 protection->secrets,
                                                 protection->masks,
                                                 protection->redacted,
                                                 protection->watch,
                                                 protection->edits,
                                                 { tell_of_new_mask, end_the_run, protection } });
    aj_search_start(protection->search, protection->watch, note_name, protection);
    if (protection->new_secrets != NULL && protection->run->plan->files->checkout != NULL)
        aj_new_secrets_watch(protection->new_secrets, protection->run->plan->files->checkout);
    return G_SOURCE_REMOVE;
}

void aj_protection_catch_up(AjProtection *protection)
{
    if (protection->timer != 0) {
        g_source_remove(protection->timer);
        start_watching(protection);
    }
    check_mounts(protection);
    if (protection->edits != NULL)
        aj_user_edits_catch_up(protection->edits);
    /* A suspended supervisor could not answer for a lease. */
    aj_inspector_disarm_leased(protection->inspector);
}

AjProtection *aj_protection_new(AjDecider *decider, const AjLaunch *launch, const AjJail *jail,
                                const AjCgroup *cgroup, const int *handles, AjReview *review)
{
    const AjRunContext *run = decider->run;
    AjProtection *protection = g_new(AjProtection, 1);
    AjInventory *inventory = aj_baseline_new(run, review);
    AjInspector *inspector =
        aj_inspector_new(run->store, inventory, (AjReportFunc){ tell, end_the_run, protection });
    g_autoptr(GError) error = NULL;

    *protection = (AjProtection){
        .run = run,
        .decider = decider,
        .secrets = launch->inputs->secrets,
        .launch = launch,
        .layout = run->plan->layout,
        .jail = jail,
        .cgroup = cgroup,
        .handles = handles,
        .inventory = inventory,
        .inspector = inspector,
        .masks =
            aj_masks_new(run, handles, (AjReportFunc){ .fail = end_the_run, .data = protection }),
        .redacted = aj_redacted_new(decider, launch->inputs),
        .search = aj_search_new(inspector, inventory->lists[AJ_LIST_ROOTS]),
    };

    /* The baseline needs the helper. The search does not: it quarantines what it cannot parse. */
    aj_parse_check(&protection->failure);
    aj_search_preview(protection->search);
    aj_parse_check(NULL);
    if (!aj_baseline_record(run->store, inventory, review, &error))
        aj_summary_add_warning(decider->summary,
                               "the watched files could not be saved, so a change to one would "
                               "leave the project without it: %s",
                               error->message);
    return protection;
}

gboolean aj_protection_begin(AjProtection *protection, const char *start_id, GError **error)
{
    if (protection->failure != NULL)
        return aj_fail(error, "%s", protection->failure->message);

    /* The jail's input must not reach a helper that has read tokens in the user's git config. */
    aj_parse_stop();
    if (protection->run->plan->files->tracked != NULL)
        protection->first_index = g_hash_table_ref(protection->run->plan->files->tracked);
    aj_masks_begin(protection->masks);
    if (protection->run->plan->features & AJ_HAS_MOUNTS)
        protection->mounts = aj_live_mounts_new(protection->launch, protection->handles);
    if ((protection->run->plan->features & AJ_HAS_MOUNTS) &&
        !aj_redacted_begin(protection->redacted, protection->handles[AJ_HANDLE_MEMORY], error))
        return FALSE;
    protection->git_copies = aj_git_copies_new(protection->run, error);
    if (start_id != NULL)
        aj_inventory_add_checkpoint(protection->inventory, start_id);
    protection->inventory->started = aj_file_time_now();
    protection->timer = g_timeout_add(WATCH_AFTER_MS, start_watching, protection);
    protection->jail_runs = TRUE;
    protection->needs_finish =
        protection->git_copies != NULL &&
        aj_inventory_open(protection->run->store, protection->inventory, error);
    return protection->needs_finish && aj_git_copies_begin(protection->git_copies, error) &&
           aj_disarm_lend(protection->run->store, protection->inventory, error);
}

/* Returns the plan's mounts, and then the guard's own masks. Those are also put in `added`. */
static GPtrArray *list_wanted(AjProtection *protection, GPtrArray *added)
{
    const GPtrArray *before = aj_masks_list_added(protection->masks);
    GPtrArray *wanted = g_ptr_array_new();

    for (guint i = 0; i < before->len; i++)
        aj_live_mounts_note(protection->mounts, before->pdata[i]);
    if (protection->new_secrets != NULL)
        aj_new_secrets_follow(protection->new_secrets, added);
    g_ptr_array_extend(wanted, protection->run->plan->layout->mounts, NULL, NULL);
    g_ptr_array_extend(wanted, added, NULL, NULL);
    return wanted;
}

/* The search has passed over what was read-only there, and over secrets that a rule showed. */
static gboolean changes_roots(const AjFileMap *map, const GPtrArray *roots)
{
    g_autoptr(GList) paths = map->changed == NULL ? NULL : g_hash_table_get_keys(map->changed);

    for (guint i = 0; i < roots->len; i++)
        if (aj_file_map_plans(map, roots->pdata[i]))
            return TRUE;
    for (const GList *path = paths; path != NULL; path = path->next)
        if (aj_file_map_plans(map, path->data) && aj_path_find_above(roots, path->data) >= 0)
            return TRUE;
    return FALSE;
}

gboolean aj_protection_follow(AjProtection *protection, GError **error)
{
    const AjRunContext *run = protection->run;

    if (run->plan->layout == protection->layout)
        return TRUE;
    /* There is no layout while a change that failed halfway is undone. */
    if (run->revoked != NULL && protection->layout != NULL && run->plan->files->changed != NULL)
        aj_revoked_warn(run->plan, protection->handles);
    protection->layout = NULL;
    /* The granted files may hold this run's first secrets. */
    prctl(PR_SET_DUMPABLE, 0);

    g_autoptr(GPtrArray) added = g_ptr_array_new();
    g_autoptr(GPtrArray) wanted = list_wanted(protection, added);
    /* The redacted files come first, since they must let go of the old plan whatever fails. */
    gboolean done = aj_redacted_follow(protection->redacted, wanted, error) &&
                    aj_git_copies_follow(protection->git_copies, run, error) &&
                    aj_baseline_follow(run, protection->inventory, error) &&
                    aj_live_mounts_follow(protection->mounts, run->plan, wanted, error);

    aj_parse_stop();
    aj_inspector_read_exempt(protection->inspector);
    aj_masks_follow(protection->masks, added);
    if (!done)
        return FALSE;

    protection->layout = run->plan->layout;
    aj_git_copies_drop_revoked(protection->git_copies, run->plan,
                               (AjReportFunc){ tell, NULL, protection });
    check_kept_mounts(protection);
    check_masks(protection, "");
    aj_git_copies_merge_soon(protection->git_copies);
    if (changes_roots(run->plan->files, protection->inventory->lists[AJ_LIST_ROOTS]))
        aj_search_note(protection->search, NULL, NULL, FALSE);
    return TRUE;
}

/* The user's git enters a nested repository by itself only if the index names it. */
static gboolean index_has_changed(const AjProtection *protection)
{
    const char *git_directory = protection->run->plan->repository.git_directory;
    g_autofree char *path =
        git_directory == NULL ? NULL : g_build_filename(git_directory, "index", NULL);
    struct stat status;

    return path != NULL && lstat(path, &status) == 0 &&
           aj_nanoseconds(&status.st_ctim) >= protection->inventory->started;
}

/* If part of the project stays unsearched, a later run searches it for this run's changes. */
static void finish_search(AjProtection *protection)
{
    const AjStore *store = protection->run->store;
    const AjInventory *inventory = protection->inventory;
    gboolean everything =
        index_has_changed(protection) || inventory->unsearched->len >= MAX_UNSEARCHED_RUNS;
    gint64 deadline = g_get_monotonic_time() + LAST_SEARCH_US;

    if (aj_search_finish(protection->search, everything, deadline)) {
        if (inventory->lists[AJ_LIST_ROOTS]->len > 0)
            aj_unsearched_forget(store, inventory->project, inventory->unsearched->len);
        return;
    }
    aj_unsearched_add(store, inventory, (g_get_real_time() + 1) * 1000);
    /* A jail can make the search slow on purpose. */
    if (g_get_monotonic_time() >= deadline)
        tell(inventory->project,
             "could not be searched in time for new git hooks; a longer run finishes that, such as "
             "agentjail -- sleep 60",
             protection);
}

gboolean aj_protection_finish(AjProtection *protection, const AjAsking *asking, GError **error)
{
    AjReportFunc report = { tell, NULL, protection };
    g_autoptr(GError) failure = g_steal_pointer(&protection->failure);
    g_autoptr(GError) trouble = NULL;

    protection->jail_runs = FALSE;
    protection->needs_finish = FALSE;
    g_clear_handle_id(&protection->timer, g_source_remove);
    if (protection->edits != NULL)
        aj_user_edits_stop(protection->edits);
    if (protection->watch != NULL)
        aj_directory_watch_drain(protection->watch);
    g_clear_pointer(&protection->watch, aj_directory_watch_free);
    aj_inspector_end_leases(protection->inspector);

    if (protection->new_secrets != NULL)
        aj_new_secrets_stop(protection->new_secrets);
    aj_redacted_finish(protection->redacted);
    aj_staged_masks_report(protection->run->plan, protection->redacted,
                           protection->inventory->started, report);
    if (protection->first_index != NULL)
        aj_other_packages_check(protection->run, protection->first_index,
                                protection->inventory->started, report);
    finish_search(protection);
    aj_inspector_finish(protection->inspector);
    aj_git_copies_finish(protection->git_copies, report);
    if (!aj_disarm(protection->run->store, protection->inventory, &trouble))
        aj_summary_add_warning(
            protection->decider->summary,
            "%s; a watched file that could not be moved was renamed to NAME.quarantined",
            trouble->message);
    aj_ask_about_held(protection->decider, asking);
    return failure == NULL || aj_fail(error, "%s", failure->message);
}

void aj_protection_free(AjProtection *protection)
{
    /* A start that failed must not leave lent changes in the project. */
    if (protection->needs_finish)
        aj_protection_finish(protection, NULL, NULL);
    g_clear_pointer(&protection->edits, aj_user_edits_free);
    g_clear_handle_id(&protection->timer, g_source_remove);
    g_clear_pointer(&protection->watch, aj_directory_watch_free);
    g_clear_pointer(&protection->git_copies, aj_git_copies_free);
    g_clear_pointer(&protection->mounts, aj_live_mounts_free);
    aj_masks_free(protection->masks);
    aj_redacted_free(protection->redacted);
    g_clear_pointer(&protection->new_secrets, aj_new_secrets_free);
    g_clear_pointer(&protection->first_index, g_hash_table_unref);
    aj_search_free(protection->search);
    aj_inspector_free(protection->inspector);
    aj_inventory_free(protection->inventory);
    aj_frozen_clear(&protection->frozen);
    g_clear_error(&protection->failure);
    g_free(protection);
}

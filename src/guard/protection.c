#include "guard/protection.h"

#include <fcntl.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "guard/baseline.h"
#include "guard/directory_watch.h"
#include "guard/git_copies.h"
#include "guard/masks.h"
#include "guard/search.h"
#include "protocol/init_protocol.h"

enum {
    /* Closing an inotify instance takes milliseconds, which the shortest runs are spared. */
    WATCH_AFTER_MS = 30,
    /* A run that is shorter searches only the top of the project, and what has changed there. */
    SEARCH_AFTER_MS = 1000,
    TOP_ENTRIES = 1000,
    MAX_UNSEARCHED = 1000,
    SLICE_US = 2000,
    FIRST_SLICE_US = 20000,
    LAST_SEARCH_US = 3 * G_USEC_PER_SEC,
    SETTLE_MS = 10,
    RETRY_MS = 250, /* for a lock that git holds, and where there is no inotify */
};

struct AjProtection {
    AjProtectionSetup setup;
    AjInventory *inventory;
    GArray *unsearched;
    AjInspector *inspector;
    AjSearch *search;
    AjGitCopies *git;
    AjMasks *masks;
    AjDirectoryWatch *watch;
    GHashTable *sensitive_names; /* every part of the path of a mask, or of an absent file */
    gboolean searches_all;
    gboolean has_blind_spots; /* some directories have no watch */
    gboolean must_poll;
    GError *failure;

    guint start_timer;
    guint search_timer;
    guint walker;
    guint merge_timer;
    guint poll_timer;
};

static void tell(const char *path, const char *what, gpointer data)
{
    const AjProtection *protection = data;
    const char *name = aj_path_beneath(path, protection->inventory->project);

    aj_audit_record(protection->setup.audit, &(AjEvent){ "protect", path, .reason = what });
    aj_summary_add_warning(protection->setup.summary, "%s %s",
                           name != NULL && *name != '\0' ? name : path, what);
}

static void end_the_run(AjProtection *protection, const GError *cause)
{
    if (cause == NULL || protection->failure != NULL)
        return;
    protection->failure = g_error_copy(cause);
    aj_jail_abort(protection->setup.jail);
}

static void watch_above(AjProtection *protection, const GPtrArray *paths, GHashTable *seen)
{
    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *each = g_strdup(paths->pdata[i]);

        do {
            g_hash_table_add(protection->sensitive_names, g_path_get_basename(each));
            if (!aj_path_pop(each) || !g_hash_table_add(seen, g_strdup(each)) ||
                aj_layout_lookup(protection->setup.plan->layout, each)->kind != AJ_MOUNT_HOST)
                break;

            aj_autofd int directory = aj_tree_open(AT_FDCWD, each, O_PATH | O_DIRECTORY);
            if (directory >= 0 &&
                !aj_directory_watch_add(protection->watch, directory, NULL, FALSE))
                protection->must_poll = TRUE;
        } while (TRUE);
    }
}

static gboolean poll_instead(gpointer data);

/* A directory on the way may be new, so the watches are set again each time. */
static void check_sensitive_paths(AjProtection *protection)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) renewed = g_ptr_array_new();
    g_autoptr(GError) error = NULL;

    if (protection->watch != NULL) {
        watch_above(protection, aj_masks_paths(protection->masks), seen);
        watch_above(protection, protection->inventory->absent, seen);
    }
    if (protection->must_poll && protection->poll_timer == 0)
        protection->poll_timer = g_timeout_add(RETRY_MS, poll_instead, protection);
    if (protection->failure == NULL && (protection->setup.plan->features & AJ_HAS_MOUNTS) &&
        !aj_masks_renew(protection->masks, renewed, &error))
        end_the_run(protection, error);
    for (guint i = 0; i < renewed->len; i++)
        aj_audit_record(protection->setup.audit,
                        &(AjEvent){ "protect", renewed->pdata[i], .reason = "was masked again" });

    aj_inspector_check_absent(protection->inspector);
    end_the_run(protection, aj_inspector_failure(protection->inspector));
}

static gboolean merge_settings(gpointer data)
{
    AjProtection *protection = data;

    protection->merge_timer = aj_git_copies_reconcile(protection->git)
                                  ? 0
                                  : g_timeout_add(RETRY_MS, merge_settings, data);
    return G_SOURCE_REMOVE;
}

static void merge_soon(AjProtection *protection)
{
    if (protection->merge_timer == 0)
        protection->merge_timer = g_timeout_add(SETTLE_MS, merge_settings, protection);
}

void aj_protection_catch_up(gpointer protection)
{
    check_sensitive_paths(protection);
    merge_soon(protection);
}

static gboolean walk_a_little(gpointer data)
{
    AjProtection *protection = data;
    gboolean done = aj_search_advance(protection->search, protection->searches_all ? G_MAXINT64 : 0,
                                      g_get_monotonic_time() + SLICE_US);

    end_the_run(protection, aj_inspector_failure(protection->inspector));
    if (protection->searches_all ? !done : aj_search_is_urgent(protection->search))
        return G_SOURCE_CONTINUE;
    protection->walker = 0;
    return G_SOURCE_REMOVE;
}

/* Not at idle priority, which a busy jail could starve. */
static void keep_walking(AjProtection *protection)
{
    if (protection->walker == 0)
        protection->walker = g_idle_add_full(G_PRIORITY_DEFAULT, walk_a_little, protection, NULL);
}

static void on_change(const char *directory, const char *name, gboolean is_directory, gpointer data)
{
    AjProtection *protection = data;

    if (name == NULL || g_hash_table_contains(protection->sensitive_names, name))
        check_sensitive_paths(protection);
    if (name == NULL || strcmp(name, "config") == 0)
        merge_soon(protection);

    if (name == NULL)
        aj_search_restart(protection->search);
    else if (directory != NULL)
        aj_search_note(protection->search, directory, name, is_directory);
    if (aj_search_is_urgent(protection->search))
        keep_walking(protection);
    end_the_run(protection, aj_inspector_failure(protection->inspector));
}

static void on_directory_entered(int fd, const char *path, gboolean is_gits, gpointer data)
{
    AjProtection *protection = data;

    if (protection->watch != NULL && !aj_directory_watch_add(protection->watch, fd, path, is_gits))
        protection->has_blind_spots = TRUE;
}

static void watch_settings(int directory, gpointer data)
{
    AjProtection *protection = data;

    if (!aj_directory_watch_add(protection->watch, directory, NULL, TRUE))
        protection->must_poll = TRUE;
}

static gboolean poll_instead(gpointer data)
{
    AjProtection *protection = data;

    aj_protection_catch_up(protection);
    aj_search_recheck(protection->search);
    keep_walking(protection);
    return G_SOURCE_CONTINUE;
}

static gboolean start_watching(gpointer data)
{
    AjProtection *protection = data;

    protection->start_timer = 0;
    protection->watch = aj_directory_watch_new(on_change, protection);
    aj_git_copies_foreach_directory(protection->git, watch_settings, protection);
    aj_protection_catch_up(protection);

    aj_search_advance(protection->search, TOP_ENTRIES, g_get_monotonic_time() + FIRST_SLICE_US);
    keep_walking(protection);
    return G_SOURCE_REMOVE;
}

static gboolean search_all(gpointer data)
{
    AjProtection *protection = data;

    protection->search_timer = 0;
    protection->searches_all = TRUE;
    keep_walking(protection);
    return G_SOURCE_REMOVE;
}

AjProtection *aj_protection_new(const AjProtectionSetup *setup)
{
    AjProtection *protection = g_new(AjProtection, 1);
    AjInventory *inventory = aj_baseline_record(setup->plan, setup->run);
    GArray *unsearched = aj_unsearched_load(setup->store, inventory->project);
    AjInspector *inspector =
        aj_inspector_new(setup->store, inventory, unsearched, (AjReportFunc){ tell, protection });

    *protection = (AjProtection){
        .setup = *setup,
        .inventory = inventory,
        .unsearched = unsearched,
        .inspector = inspector,
        .search = aj_search_new(inspector, inventory->roots, on_directory_entered, protection),
        .masks = aj_masks_new(setup->plan->layout, setup->handles),
        .sensitive_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    if (setup->review != NULL)
        aj_baseline_hand_over(setup->plan, inventory, setup->review);

    /* A first look shows what nested repositories had before the jail could touch them. */
    inventory->started = G_MAXINT64;
    aj_search_advance(protection->search, TOP_ENTRIES, g_get_monotonic_time() + FIRST_SLICE_US);
    aj_search_restart(protection->search);
    return protection;
}

/* Files are stamped by the coarse clock, which lags. */
static gint64 read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return aj_nanoseconds(&now);
}

gboolean aj_protection_begin(AjProtection *protection, GError **error)
{
    const AjProtectionSetup *setup = &protection->setup;

    aj_masks_begin(protection->masks);
    protection->git = aj_git_copies_new(setup->plan, setup->handles[AJ_HANDLE_ROOT], error);
    protection->inventory->started = read_clock(CLOCK_REALTIME_COARSE);
    protection->start_timer = g_timeout_add(WATCH_AFTER_MS, start_watching, protection);
    protection->search_timer = g_timeout_add(SEARCH_AFTER_MS, search_all, protection);
    return protection->git != NULL && aj_inventory_open(setup->store, protection->inventory, error);
}

static void stop_timers(AjProtection *protection)
{
    g_clear_handle_id(&protection->start_timer, g_source_remove);
    g_clear_handle_id(&protection->search_timer, g_source_remove);
    g_clear_handle_id(&protection->walker, g_source_remove);
    g_clear_handle_id(&protection->merge_timer, g_source_remove);
    g_clear_handle_id(&protection->poll_timer, g_source_remove);
}

/* Git goes into a nested repository by itself only where the index names it. */
static gboolean index_has_changed(const AjProtection *protection)
{
    const char *git_directory = protection->setup.plan->repository.git_directory;
    g_autofree char *path =
        git_directory == NULL ? NULL : g_build_filename(git_directory, "index", NULL);
    struct stat status;

    return path != NULL && lstat(path, &status) == 0 &&
           aj_nanoseconds(&status.st_ctim) >= protection->inventory->started;
}

static void search_to_the_end(AjProtection *protection)
{
    const AjStore *store = protection->setup.store;
    const AjInventory *inventory = protection->inventory;
    gboolean all = protection->searches_all || index_has_changed(protection) ||
                   protection->unsearched->len >= MAX_UNSEARCHED;

    /* With nowhere to search, what earlier runs left unsearched stays so. */
    if (inventory->roots->len == 0)
        return;

    aj_search_recheck(protection->search);
    if (protection->has_blind_spots)
        aj_search_restart(protection->search);

    if (aj_search_advance(protection->search, all ? G_MAXINT64 : TOP_ENTRIES,
                          g_get_monotonic_time() + LAST_SEARCH_US))
        aj_unsearched_forget(store, inventory->project, protection->unsearched->len);
    else
        aj_unsearched_add(store, inventory->project,
                          (AjPeriod){ inventory->started, read_clock(CLOCK_REALTIME) });
}

gboolean aj_protection_finish(AjProtection *protection, GError **error)
{
    AjReportFunc report = { tell, protection };
    g_autoptr(GError) failure = g_steal_pointer(&protection->failure);

    /* From here on there is no jail to mask anything from, or to end. */
    aj_fail(&protection->failure, "the run is over");
    if (protection->watch != NULL)
        aj_directory_watch_drain(protection->watch);
    g_clear_pointer(&protection->watch, aj_directory_watch_free);
    stop_timers(protection);

    search_to_the_end(protection);
    aj_inspector_check_absent(protection->inspector);
    aj_git_copies_finish(protection->git, report);
    aj_baseline_close(protection->setup.store, protection->inventory, report);

    return failure == NULL ||
           aj_fail(error, "the run was ended, since %s; check that, and start it again",
                   failure->message);
}

void aj_protection_free(AjProtection *protection)
{
    stop_timers(protection);
    g_clear_pointer(&protection->watch, aj_directory_watch_free);
    g_clear_pointer(&protection->git, aj_git_copies_free);
    aj_masks_free(protection->masks);
    aj_search_free(protection->search);
    aj_inspector_free(protection->inspector);
    aj_inventory_free(protection->inventory);
    g_array_unref(protection->unsearched);
    g_hash_table_unref(protection->sensitive_names);
    g_clear_error(&protection->failure);
    g_free(protection);
}

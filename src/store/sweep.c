#include "store/sweep.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/fd.h"
#include "store/held.h"
#include "store/live.h"
#include "store/output_record.h"
#include "store/reviews.h"
#include "store/runs.h"
#include "store/saved_files.h"
#include "store/scratch.h"
#include "store/summaries.h"

enum {
    DAY_SECONDS = 24 * 60 * 60,
    LOG_DAYS = 30,
};

static gboolean is_older(const char *path, time_t days)
{
    struct stat status;

    return stat(path, &status) == 0 && time(NULL) - status.st_mtime > days * DAY_SECONDS;
}

/* Returns TRUE at most once a day, by the time of a stamp file. */
static gboolean claim_daily_sweep(const AjStore *store)
{
    g_autofree char *path = g_build_filename(store->paths[AJ_STORE_STATE], "swept", NULL);

    if (access(path, F_OK) == 0 && !is_older(path, 1))
        return FALSE;

    aj_autofd int stamp = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    return stamp >= 0 && futimens(stamp, NULL) == 0;
}

static gboolean holds_users_files(const AjStore *store, const char *run)
{
    g_autoptr(GPtrArray) quarantined =
        aj_saved_files_list(&(AjSavedFiles){ store, run, AJ_SAVED_QUARANTINE });
    g_autoptr(GPtrArray) replaced =
        aj_saved_files_list(&(AjSavedFiles){ store, run, AJ_SAVED_REPLACED });

    g_autofree char *left = aj_run_left_path(store, run);

    return quarantined->len + replaced->len > 0 || access(left, F_OK) == 0;
}

guint aj_store_sweep(const AjStore *store, gboolean thorough)
{
    g_autoptr(GPtrArray) running = aj_live_runs(store);
    guint removed = 0;

    aj_scratch_sweep(store);
    if (!thorough && !claim_daily_sweep(store))
        return 0;

    aj_review_finish_drops(store, NULL);

    g_autoptr(GPtrArray) ids = aj_run_list(store);
    g_autoptr(GHashTable) waiting = aj_held_list_runs(store);

    for (guint i = 0; i < ids->len; i++) {
        g_autofree char *log = aj_run_log_path(store, ids->pdata[i]);
        g_autofree char *directory = g_path_get_dirname(log);

        if (is_older(log, LOG_DAYS) &&
            !g_ptr_array_find_with_equal_func(running, ids->pdata[i], g_str_equal, NULL) &&
            !g_hash_table_contains(waiting, ids->pdata[i]) &&
            !holds_users_files(store, ids->pdata[i]) && unlink(log) == 0) {
            g_autofree char *watched = g_build_filename(directory, "watched", NULL);
            g_autofree char *summary = aj_stored_summary_path(store, ids->pdata[i]);

            unlink(watched);
            unlink(summary);
            aj_output_record_remove(store, ids->pdata[i]);
            rmdir(directory); /* This fails if the directory holds other files. */
            removed++;
        }
    }
    return removed;
}

#include "guard/user_edits.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/tree.h"
#include "guard/originals.h"
#include "guard/sleep.h"
#include "guard/watched.h"

enum {
    SHORTEST_PAUSE_MS = 25,
    LONGEST_PAUSE_MS = 500,
    /* The pause is this many times as long as a look took. */
    PAUSE_FACTOR = 200,
    QUIET_US = 3 * G_USEC_PER_SEC,
    RESTART_PAUSE_MS = 100,
    SUSPEND_ATTEMPTS = 500,
    SUSPEND_PAUSE_US = 2000,
    MAX_TICK_MS = 1000, /* in case the clock is set back */
    MAX_PERIODS = 1000,
};

typedef struct {
    guint64 inode;
    gint64 size;
    gint64 changed;
    gboolean is_tainted; /* it has changed while the jail was awake */
} File;

/* The jail had written `bytes` before `time`. */
typedef struct {
    gint64 time;
    gint64 bytes;
} Count;

struct AjUserEdits {
    const AjStore *store;
    AjInventory *inventory;
    pid_t init;
    int proc;
    GArray *counts; /* Count */
    AjDirectoryWatch *watch;
    GHashTable *files; /* path → File, as last seen */
    GString *sample;   /* NULL unless the jail has slept since the start of the last period */
    GArray *periods;   /* AjPeriod */
    gint64 last_awake; /* monotonic */
    GSource *waker;
    guint timer;
    guint idle;
};

typedef struct {
    GSource source;
    AjUserEdits *edits;
} Waker;

static AjPeriod *last_period(const AjUserEdits *edits)
{
    return &g_array_index(edits->periods, AjPeriod, edits->periods->len - 1);
}

void aj_user_edits_end_sleep(AjUserEdits *edits)
{
    if (edits->sample != NULL)
        g_string_free(g_steal_pointer(&edits->sample), TRUE);
}

static gboolean still_sleeps(AjUserEdits *edits)
{
    gint64 now = aj_file_time_now();
    g_autoptr(GString) sample = edits->sample == NULL ? NULL : aj_sleep_sample(edits->init);

    if (sample != NULL && g_string_equal(sample, edits->sample))
        last_period(edits)->end = now - 1;
    else
        aj_user_edits_end_sleep(edits);
    return edits->sample != NULL;
}

/* Until the clock has ticked, a second write could get the same file time, and go unnoticed. */
static gboolean sleeps_past(AjUserEdits *edits, gint64 time)
{
    for (int i = 0; i < MAX_TICK_MS && still_sleeps(edits) && last_period(edits)->end < time; i++)
        g_usleep(1000);
    return edits->sample != NULL;
}

/* An editor that writes in place causes no event unless the directory is watched for writes. */
static File *add_file(AjUserEdits *edits, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    aj_autofd int directory = aj_tree_open(AT_FDCWD, parent, O_PATH | O_DIRECTORY);
    File *file = g_new0(File, 1);

    if (directory >= 0)
        aj_directory_watch_try(edits->watch, directory, parent, TRUE);
    g_hash_table_insert(edits->files, g_strdup(path), file);
    return file;
}

/* Returns the files that have changed since the last scan, but only after the time `since`. */
static GPtrArray *scan(AjUserEdits *edits, gint64 since)
{
    g_autoptr(GPtrArray) paths = aj_watched_list(edits->inventory, FALSE);
    GPtrArray *changed = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        gboolean is_new = !g_hash_table_contains(edits->files, path);
        File *file = is_new ? add_file(edits, path) : g_hash_table_lookup(edits->files, path);
        struct stat status = aj_tree_look(path);
        gint64 time = aj_nanoseconds(&status.st_ctim);
        gboolean is_same = is_new ? time != 0 && time < edits->inventory->started
                                  : time == file->changed && status.st_ino == file->inode &&
                                        status.st_size == file->size;
        /* A removal has no time. It counts only if the file was seen during this sleep. */
        gboolean is_in_sleep = time >= since || (time == 0 && !is_new && since != G_MAXINT64);

        *file =
            (File){ status.st_ino, status.st_size, time,
                    file->is_tainted || (!is_same && (!is_in_sleep || S_ISDIR(status.st_mode))) };
        if (!is_same && !file->is_tainted)
            g_ptr_array_add(changed, g_strdup(path));
    }
    return changed;
}

/* Another jail may have made the change, and so it must not become the original. */
static gboolean make_original(AjUserEdits *edits, GPtrArray *paths)
{
    AjInventory *inventory = edits->inventory;
    GPtrArray *watched = inventory->lists[AJ_LIST_WATCHED];
    g_autoptr(AjInventory) other = aj_inventory_load_other(edits->store, inventory);
    g_autofree char *id = other != NULL || inventory->busy_since != G_MAXINT64 ||
                                  !sleeps_past(edits, g_get_real_time() * 1000)
                              ? NULL
                              : aj_originals_take(edits->store, inventory, paths, NULL);

    if (id == NULL || !still_sleeps(edits))
        return FALSE;
    aj_inventory_add_checkpoint(inventory, id);
    for (guint i = 0; i < paths->len; i++)
        if (!g_ptr_array_find_with_equal_func(watched, paths->pdata[i], g_str_equal, NULL))
            g_ptr_array_add(watched, g_strdup(paths->pdata[i]));
    aj_inventory_update(inventory);
    return TRUE;
}

/* Returns the count, or -1. */
static gint64 count_writes(AjUserEdits *edits)
{
    GArray *counts = edits->counts;
    gint64 bytes = edits->proc < 0 ? -1 : aj_count_bytes_written(edits->proc);

    if (counts->len == MAX_PERIODS)
        g_array_remove_range(counts, 0, MAX_PERIODS / 2);
    if (bytes >= 0 &&
        (counts->len == 0 || g_array_index(counts, Count, counts->len - 1).bytes != bytes))
        g_array_append_val(counts, ((Count){ g_get_real_time() * 1000, bytes }));
    return bytes;
}

gboolean aj_user_edits_jail_may_have_written(AjUserEdits *edits, gint64 since, gint64 bytes)
{
    gint64 now = count_writes(edits);
    gint64 before = 0;

    for (guint i = 0;
         i < edits->counts->len && g_array_index(edits->counts, Count, i).time <= since; i++)
        before = g_array_index(edits->counts, Count, i).bytes;
    return since >= edits->inventory->started && (now < before || now - before >= bytes);
}

static void look(AjUserEdits *edits)
{
    if (still_sleeps(edits)) {
        g_autoptr(GPtrArray) changed = scan(edits, last_period(edits)->start);

        if (changed->len > 0 && !make_original(edits, changed))
            for (guint i = 0; i < changed->len; i++)
                ((File *)g_hash_table_lookup(edits->files, changed->pdata[i]))->is_tainted = TRUE;
        return;
    }

    edits->last_awake = g_get_monotonic_time();
    edits->sample = aj_sleep_sample(edits->init);
    count_writes(edits);
    if (edits->sample == NULL)
        return;
    /* What has changed so far may be the jail's. */
    g_ptr_array_unref(scan(edits, G_MAXINT64));
    if (edits->periods->len == MAX_PERIODS)
        g_array_remove_range(edits->periods, 0, MAX_PERIODS / 2);
    g_array_append_val(edits->periods, ((AjPeriod){ g_get_real_time() * 1000, 0 }));
}

/* Once the jail has slept for a while the timer stops, so that an idle run wakes no process. */
static gboolean on_timer(gpointer data)
{
    AjUserEdits *edits = data;
    gint64 start = g_get_monotonic_time();

    look(edits);

    gint64 cost_ms = (g_get_monotonic_time() - start) * PAUSE_FACTOR / 1000;
    guint pause_ms = CLAMP(cost_ms, SHORTEST_PAUSE_MS, MAX(LONGEST_PAUSE_MS, cost_ms / 10));

    edits->timer =
        start > edits->last_awake + QUIET_US ? 0 : g_timeout_add(pause_ms, on_timer, edits);
    return G_SOURCE_REMOVE;
}

/* Whatever wakes the main loop, such as a key or an event, may have woken the jail too. */
static gboolean restart_timer(GSource *source)
{
    AjUserEdits *edits = ((Waker *)source)->edits;

    if (edits->timer == 0)
        edits->timer = g_timeout_add(RESTART_PAUSE_MS, on_timer, edits);
    return FALSE;
}

AjUserEdits *aj_user_edits_new(const AjStore *store, AjInventory *inventory, pid_t init, int proc,
                               AjDirectoryWatch *watch)
{
    static GSourceFuncs after_each_poll = { .check = restart_timer };
    AjUserEdits *edits = g_new(AjUserEdits, 1);

    *edits = (AjUserEdits){
        .store = store,
        .inventory = inventory,
        .init = init,
        .proc = proc,
        .counts = g_array_new(FALSE, FALSE, sizeof(Count)),
        .watch = watch,
        .files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .periods = g_array_new(FALSE, FALSE, sizeof(AjPeriod)),
        .waker = g_source_new(&after_each_poll, sizeof(Waker)),
    };
    ((Waker *)edits->waker)->edits = edits;
    g_source_attach(edits->waker, NULL);
    on_timer(edits);
    return edits;
}

void aj_user_edits_stop(AjUserEdits *edits)
{
    g_source_destroy(edits->waker);
    g_clear_handle_id(&edits->timer, g_source_remove);
    g_clear_handle_id(&edits->idle, g_source_remove);
    aj_user_edits_end_sleep(edits);
}

void aj_user_edits_free(AjUserEdits *edits)
{
    aj_user_edits_stop(edits);
    g_source_unref(edits->waker);
    g_hash_table_unref(edits->files);
    g_array_unref(edits->periods);
    g_array_unref(edits->counts);
    g_free(edits);
}

static gboolean on_idle(gpointer data)
{
    AjUserEdits *edits = data;

    edits->idle = 0;
    /* If the event was the jail's, only the timer looks for its next sleep. */
    if (still_sleeps(edits))
        look(edits);
    return G_SOURCE_REMOVE;
}

void aj_user_edits_note(AjUserEdits *edits)
{
    if (edits->sample != NULL && edits->idle == 0)
        edits->idle = g_idle_add_full(G_PRIORITY_DEFAULT, on_idle, edits, NULL);
}

void aj_user_edits_catch_up(AjUserEdits *edits)
{
    /* On a kernel without this file, no sleep is ever seen. */
    if (access("/proc/self/schedstat", F_OK) < 0)
        return;
    look(edits);
    for (int attempt = 0; attempt < SUSPEND_ATTEMPTS; attempt++) {
        g_usleep(SUSPEND_PAUSE_US);
        if (still_sleeps(edits))
            return;
        look(edits);
    }
}

gboolean aj_user_edits_cover(AjUserEdits *edits, gint64 time)
{
    GArray *kept = edits->inventory->idle;

    if (edits->sample != NULL && time > last_period(edits)->end &&
        time >= last_period(edits)->start && time <= (g_get_real_time() + 1) * 1000)
        sleeps_past(edits, time);
    if (!aj_periods_contain(edits->periods, time))
        return FALSE;
    if (kept->len < MAX_PERIODS) {
        g_array_append_val(kept, ((AjPeriod){ time, time }));
        aj_inventory_update(edits->inventory);
    }
    return TRUE;
}

#include "services/checkpoint_worker.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "changes/destroyed.h"
#include "checkpoint/take.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/process.h"
#include "common/tree.h"
#include "host/namespaces.h"
#include "protocol/frame.h"
#include "protocol/parse_client.h"
#include "store/live.h"

enum {
    PROGRESS_AFTER_US = G_USEC_PER_SEC,
    PROGRESS_EVERY_US = 100000,
    /* Waiting for the disk would hold up the next command, so it is done when none comes. */
    FLUSH_AFTER_MS = 1000,
    /* Scans of the whole project for an `rm -r` may take this long, and 1% of the run. */
    FREE_SCAN_US = 100000,
};

typedef struct {
    const AjRunContext *run;
    int socket;
    AjCheckpointStore *store; /* NULL until it could be opened */
    const char *start_id;
    AjCheckpoint *start;
    GPtrArray *roots;
    GStrv rebuilt_names;
    gint64 began;
    gint64 last_scan_us;
    gint64 spent_us;
    gint64 next_progress;
} Worker;

static gboolean is_written_directly(const AjPlan *plan, const char *path)
{
    const AjMount *mount = aj_layout_lookup(plan->layout, path);

    return aj_mount_is_writable_host(mount) && !mount->is_overlaid;
}

gboolean aj_run_has_checkpoints(const AjRunContext *run)
{
    const AjPolicy *policy = run->plan->policy;

    return aj_policy_number(policy, AJ_SETTING_CHECKPOINTS) == AJ_CHECKPOINTS_ON &&
           is_written_directly(run->plan, policy->context->project);
}

/* Some users keep their worktrees inside the bare repository. The others are hidden. */
static void add_all_but_checkouts(const AjPlan *plan, const char *common, GPtrArray *roots)
{
    aj_autofd int directory = aj_tree_open(AT_FDCWD, common, O_PATH);
    g_autoptr(GPtrArray) names = aj_tree_list(directory);

    if (names != NULL && !aj_tree_has(common, "packed-refs"))
        g_ptr_array_add(names, g_strdup("packed-refs"));
    if (names != NULL && !aj_tree_has(common, "logs"))
        g_ptr_array_add(names, g_strdup("logs"));
    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *path = g_build_filename(common, names->pdata[i], NULL);

        if (aj_layout_lookup(plan->layout, path)->kind != AJ_MOUNT_EMPTY &&
            aj_path_beneath(plan->policy->context->project, path) == NULL)
            g_ptr_array_add(roots, g_steal_pointer(&path));
    }
}

static GPtrArray *list_roots(const AjPlan *plan)
{
    const char *project = plan->policy->context->project;
    const char *common = plan->repository.common_directory;
    GPtrArray *roots = g_ptr_array_new_with_free_func(g_free);

    g_ptr_array_add(roots, g_strdup(project));
    if (common == NULL || aj_path_beneath(common, project) || !is_written_directly(plan, common))
        return roots;
    if (aj_path_beneath(project, common) != NULL)
        add_all_but_checkouts(plan, common, roots);
    else
        g_ptr_array_add(roots, g_strdup(common));
    return roots;
}

static void reply(const Worker *worker, guint16 kind, const char *text)
{
    if (!aj_frame_send(worker->socket, AJ_TEXT_FRAME(kind, 0, text), -1, 0))
        _exit(1);
}

static void on_progress(guint files, gint64 bytes, gpointer data)
{
    Worker *worker = data;

    if (g_get_monotonic_time() < worker->next_progress)
        return;

    g_autofree char *size = g_format_size_full(bytes, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *text = g_strdup_printf("%u files, %s", files, size);
    reply(worker, AJ_WORKER_PROGRESS, text);
    worker->next_progress = g_get_monotonic_time() + PROGRESS_EVERY_US;
}

/* A .git that does not point back may be a jail's, so its repository's store is not used. */
static const char *vouched(const AjRepository *repository, const char *directory)
{
    return directory != NULL && repository->is_vouched_for ? directory : NULL;
}

static gboolean open_store(Worker *worker, GError **error)
{
    const AjRepository *repository = &worker->run->plan->repository;
    const char *project = worker->run->plan->policy->context->project;

    if (worker->store != NULL)
        return TRUE;
    worker->store = aj_checkpoint_store_open(
        worker->run->store, project, vouched(repository, repository->common_directory), error);
    if (worker->store != NULL && worker->start_id != NULL) {
        /* The list is never freed, since `start` lies in it. */
        GPtrArray *all = aj_checkpoint_list(worker->store, project, NULL);

        worker->start =
            all == NULL ? NULL : (AjCheckpoint *)aj_checkpoint_choose(all, worker->start_id, NULL);
    }
    return worker->store != NULL;
}

/*
 * Returns the paths to save before a command, or NULL for the whole project. A configure script
 * runs `rm -r` hundreds of times, and in a large project cannot wait for a whole scan each time.
 */
static GPtrArray *choose_paths(Worker *worker, const AjFrame *request)
{
    const char *end = request->body + request->length;
    const char *first = request->body + strlen(request->body) + 1;
    gint64 allowance = FREE_SCAN_US + (g_get_monotonic_time() - worker->began) / 100;

    if (first >= end)
        return NULL;
    if (worker->spent_us + worker->last_scan_us <= allowance) {
        worker->spent_us += worker->last_scan_us;
        return NULL;
    }

    g_autoptr(GHashTable) named = g_hash_table_new(g_str_hash, g_str_equal);
    GPtrArray *paths = g_ptr_array_new();
    for (const char *path = first; path < end; path += strlen(path) + 1)
        g_hash_table_insert(named, (char *)path, (char *)path);
    for (const char *path = first; path < end; path += strlen(path) + 1) {
        g_autofree char *parent = g_path_get_dirname(path);

        if (g_hash_table_lookup(named, path) == path &&
            aj_path_lookup_deepest(named, parent) == NULL &&
            aj_path_find_above(worker->roots, path) >= 0)
            g_ptr_array_add(paths, (char *)path);
    }
    return paths;
}

static AjCheckpoint *take(Worker *worker, const AjFrame *request, GError **error)
{
    const AjRepository *repository = &worker->run->plan->repository;
    const char *git_directory = vouched(repository, repository->git_directory);
    AjCheckpointKind kind = request->id;
    g_autoptr(GPtrArray) paths = choose_paths(worker, request);
    AjTakeRequest order = {
        .about = { .kind = kind,
                   .detail = request->body,
                   .run = (char *)worker->run->id,
                   .project = (char *)worker->run->plan->policy->context->project,
                   .git_directory = git_directory != NULL ? repository->git_directory : "",
                   .common_directory = git_directory != NULL ? repository->common_directory : "",
                   .roots = paths != NULL ? paths : worker->roots,
                   .is_partial = paths != NULL },
        .rebuilt_names = (const char *const *)worker->rebuilt_names,
        .also_cover = worker->start,
        .only_if_changed = kind == AJ_CHECKPOINT_COMMAND || kind == AJ_CHECKPOINT_TIMER,
        .progress = kind == AJ_CHECKPOINT_START || kind == AJ_CHECKPOINT_END ? on_progress : NULL,
        .data = worker,
    };
    gint64 began = g_get_monotonic_time();

    worker->next_progress = began + PROGRESS_AFTER_US;
    AjCheckpoint *checkpoint = aj_checkpoint_take(worker->store, &order, error);
    if (paths == NULL)
        worker->last_scan_us = g_get_monotonic_time() - began;
    return checkpoint;
}

static gboolean trim_and_flush(const Worker *worker, GError **error)
{
    gint64 limit = aj_policy_number(worker->run->plan->policy, AJ_SETTING_CHECKPOINTS_SIZE);
    g_autoptr(GPtrArray) live_runs = aj_live_runs(worker->run->store);

    /* It is no longer listed if its supervisor was killed. */
    g_ptr_array_add(live_runs, g_strdup(worker->run->id));
    return aj_checkpoint_store_flush(worker->store, error) &&
           aj_checkpoint_store_trim(worker->store, limit, live_runs, error);
}

static void warn(const Worker *worker, char *owned_text)
{
    reply(worker, AJ_WORKER_WARNING, owned_text);
    g_free(owned_text);
}

static void finish_run(const Worker *worker, const AjCheckpoint *end)
{
    g_autoptr(GError) error = NULL;
    g_auto(AjDestroyed) lost = { 0 };

    if (worker->start != NULL &&
        !aj_destroyed_find(worker->store, worker->start, end, &lost, &error))
        warn(worker, g_strconcat("cannot tell what the run has changed: ", error->message, NULL));
    g_clear_error(&error);

    /* The checkpoint is named, since another run may be the latest by the time this is read. */
    if (lost.saved != NULL)
        warn(worker, g_strdup_printf("destroyed during the run, and not in git: %s; to get it "
                                     "back: agentjail undo --to %s",
                                     lost.saved, worker->start->id));
    if (lost.unsaved != NULL)
        warn(worker, g_strconcat("destroyed during the run, and too large for a checkpoint: ",
                                 lost.unsaved, NULL));
    if (!trim_and_flush(worker, &error))
        warn(worker, g_strconcat("cannot finish storing the checkpoints: ", error->message, NULL));
}

static void serve(Worker *worker, const AjFrame *request)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(AjCheckpoint) checkpoint =
        open_store(worker, &error) ? take(worker, request, &error) : NULL;

    if (checkpoint != NULL && request->id == AJ_CHECKPOINT_END)
        finish_run(worker, checkpoint);
    /* A helper that outlived the worker would be left for a moment after the run. */
    if (request->id == AJ_CHECKPOINT_END)
        aj_parse_stop();

    if (checkpoint == NULL)
        reply(worker, AJ_WORKER_FAILED, error->message);
    else
        reply(worker, AJ_WORKER_TAKEN, checkpoint->id);
    if (request->id == AJ_CHECKPOINT_START)
        worker->start = g_steal_pointer(&checkpoint);
}

G_NORETURN static void work(const AjRunContext *run, const char *start_id, int socket)
{
    Worker worker = {
        .run = run,
        .socket = socket,
        .start_id = start_id,
        .roots = list_roots(run->plan),
        .rebuilt_names =
            aj_setting_split(aj_policy_setting(run->plan->policy, AJ_SETTING_CHECKPOINTS_SKIP)),
        .began = g_get_monotonic_time(),
    };
    AjFrame request = { 0 };

    aj_parse_disown();
    /* The jail can take the read permission from the user's own files. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        ((run->plan->features & AJ_HAS_MOUNTS) && !aj_namespaces_override_file_modes(NULL)))
        _exit(1);

    while (aj_frame_receive(socket, &request, NULL)) {
        serve(&worker, &request);
        if (poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, FLUSH_AFTER_MS) != 0)
            continue;
        /* A failure here comes again at the end, and is reported then. */
        if (worker.store != NULL)
            trim_and_flush(&worker, NULL);
        /* An idle run keeps no more processes and memory than it needs. */
        aj_parse_stop();
        malloc_trim(0);
    }
    _exit(0);
}

int aj_checkpoint_worker_start(const AjRunContext *run, const char *start_id, GPid *pid,
                               GError **error)
{
    int ends[2] = { -1, -1 };
    gboolean has_pair = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
    aj_autofd int ours = ends[0];
    aj_autofd int theirs = ends[1];
    pid_t child = has_pair ? aj_process_fork_detached(&theirs, 1) : -1;

    if (child == 0)
        work(run, start_id, theirs);
    if (child < 0) {
        aj_fail_errno(error, "cannot start the process that takes them");
        return -1;
    }
    *pid = child;
    return aj_fd_steal(&ours);
}

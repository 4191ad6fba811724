#include "run/janitor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/process.h"
#include "common/tree.h"
#include "guard/baseline.h"
#include "protocol/frame.h"
#include "protocol/helper.h"
#include "protocol/parse_client.h"
#include "services/checkpoint_worker.h"
#include "services/left_files.h"
#include "store/live.h"
#include "store/summaries.h"

enum {
    /* A fork would slow the shortest runs, so one without checkpoints or scratch puts it off. */
    FORK_AFTER_MS = 30,
    /* Init ends the jail at once, unless a process is stuck in the kernel. */
    JAIL_END_MS = 10000,
};

struct AjJanitor {
    const AjRun *run;
    const char *start_id;
    guint timer;
    GPid pid;
};

static void take_last_checkpoint(const AjJanitor *janitor)
{
    const AjRunContext *context = &janitor->run->context;
    g_auto(AjFrame) reply = { 0 };
    GPid worker = 0;
    aj_autofd int socket = aj_checkpoint_worker_start(context, janitor->start_id, &worker, NULL);

    aj_frame_send(socket, AJ_TEXT_FRAME(AJ_WORKER_TAKE, AJ_CHECKPOINT_END, ""), -1, 0);
    while (aj_frame_receive(socket, &reply, NULL) && reply.kind != AJ_WORKER_TAKEN &&
           reply.kind != AJ_WORKER_FAILED)
        if (reply.kind == AJ_WORKER_WARNING)
            aj_stored_summary_add_warning(context->store, context->plan->policy->context->project,
                                          context->id, "%s", reply.body);
    aj_helper_kill(&worker);
}

/* The project's next run prints these lines. */
static void keep_left_files(const AjRun *run)
{
    AjSummary *summary = aj_summary_new();

    aj_summary_store(summary, aj_stored_summary_open(run->context.store,
                                                     run->policy->context->project, run->id));
    aj_left_files_keep(&run->context, summary, &run->launch.storage, run->handles[AJ_HANDLE_MEMORY],
                       run->started);
    aj_summary_free(summary);
}

G_NORETURN static void clean_up_after(const AjJanitor *janitor, int supervisor, int init)
{
    const AjRun *run = janitor->run;

    aj_parse_disown();
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){ supervisor, POLLIN, 0 }, 1, -1)) != 1)
        _exit(1);
    poll(&(struct pollfd){ init, POLLIN, 0 }, 1, JAIL_END_MS);

    aj_baseline_recover(run->context.store, run->context.plan->policy->context->project);
    if (janitor->start_id != NULL)
        take_last_checkpoint(janitor);
    keep_left_files(run);
    if (run->launch.storage.scratch != NULL)
        aj_tree_remove(AT_FDCWD, run->launch.storage.scratch);
    aj_live_unlist_janitor(run->context.store, run->id);
    _exit(0);
}

static gboolean start(gpointer data)
{
    AjJanitor *janitor = data;
    aj_autofd int supervisor = (int)syscall(SYS_pidfd_open, getpid(), 0);
    aj_autofd int init = (int)syscall(SYS_pidfd_open, janitor->run->jail.pid, 0);
    aj_autofd int lock = aj_live_list_janitor(janitor->run->context.store, janitor->run->id);
    pid_t child =
        supervisor < 0 || init < 0 || lock < 0
            ? -1
            : aj_process_fork_detached(
                  (int[]){ supervisor, init, lock, janitor->run->handles[AJ_HANDLE_MEMORY] }, 4);

    if (child == 0)
        clean_up_after(janitor, supervisor, init);
    janitor->timer = 0;
    janitor->pid = MAX(child, 0);
    return G_SOURCE_REMOVE;
}

AjJanitor *aj_janitor_new(const AjRun *run, const char *start_id)
{
    AjJanitor *janitor = g_new(AjJanitor, 1);

    *janitor = (AjJanitor){ .run = run, .start_id = start_id };
    if (start_id != NULL || run->launch.storage.scratch != NULL)
        start(janitor);
    else
        janitor->timer = g_timeout_add(FORK_AFTER_MS, start, janitor);
    return janitor;
}

void aj_janitor_free(AjJanitor *janitor)
{
    aj_helper_kill(&janitor->pid);
    if (janitor->timer == 0)
        aj_live_unlist_janitor(janitor->run->context.store, janitor->run->id);
    g_clear_handle_id(&janitor->timer, g_source_remove);
    g_free(janitor);
}

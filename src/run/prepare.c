#include "run/prepare.h"

#include <unistd.h>

#include "common/path.h"
#include "common/process.h"
#include "common/text.h"
#include "jail/streams.h"
#include "store/homes.h"
#include "store/places.h"

static gboolean check_machine(AjRun *run, GError **error)
{
    const AjPlan *plan = run->request->plan;

    run->launch.landlock_abi = aj_landlock_abi(error);
    if (run->launch.landlock_abi == 0 ||
        !aj_plan_check_kernel(plan, run->launch.landlock_abi, error) || !aj_streams_check(error))
        return FALSE;

    for (guint i = 0; i < plan->files->warnings->len; i++)
        aj_say("warning: %s", (const char *)plan->files->warnings->pdata[i]);
    return TRUE;
}

static gboolean note_untracked(const AjRun *run, const AjGrant *grant, GError **error)
{
    const char *name = aj_path_beneath(grant->named, run->policy->context->project);

    aj_summary_add_notice(run->summary,
                          "%s was hidden; to show it: --read %s, or under [filesystem]: %s = read",
                          name, name, name);
    return aj_places_record_untracked(run->request->store, grant->place.real, error);
}

gboolean aj_prepare_record_places(const AjRun *run, GError **error)
{
    const GPtrArray *mounts = run->request->plan->layout->mounts;

    for (guint i = 0; i < mounts->len; i++) {
        const AjMount *mount = mounts->pdata[i];

        if (aj_mount_is_writable_host(mount) && !S_ISCHR(mount->grant->place.status.st_mode) &&
            !aj_places_record(run->request->store, mount->path, error))
            return FALSE;
        if ((run->request->plan->features & AJ_HAS_MOUNTS) && mount->kind == AJ_MOUNT_TEXT &&
            mount->grant->is_untracked && !note_untracked(run, mount->grant, error))
            return FALSE;
    }
    return aj_places_record(run->request->store, run->policy->context->project, error);
}

static void prepare_overlays(AjRun *run, AjPrepared *prepared)
{
    guint count = run->request->plan->overlaid->len;

    prepared->overlays = g_new0(AjOverlayStorage, count + 1);
    for (guint i = 0; i < count; i++)
        prepared->overlays[i] = (AjOverlayStorage){ aj_review_upper_path(run->request->review, i),
                                                    aj_review_work_path(run->request->review, i) };
    run->launch.storage.overlays = prepared->overlays;
}

static gboolean prepare_storage(AjRun *run, AjPrepared *prepared, GError **error)
{
    const AjStore *store = run->request->store;

    prepare_overlays(run, prepared);
    if (aj_policy_number(run->policy, AJ_SETTING_HOME) == AJ_HOME_PERSISTENT) {
        /* It holds links where the other has mount points. */
        g_autofree char *name = g_strconcat(
            run->request->profile,
            !(run->request->plan->features & AJ_HAS_MOUNTS) ? "-no-namespaces" : "", NULL);

        prepared->kept_home = aj_home_open(store, run->policy->context->project, name, error);
        if (prepared->kept_home == NULL)
            return FALSE;
        run->launch.storage.kept_home = prepared->kept_home;
    }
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
    AjMachine *machine = run->machine;

    if (!aj_machine_build(machine, run->id, error))
        return FALSE;
    if (machine->cgroup == NULL && machine->site.controllers != 0)
        aj_summary_add_warning(run->summary, "the limits were held without a cgroup: %s",
                               machine->fallback_reason->message);

    run->launch.limits = &machine->limits;
    run->launch.tries_bpf_gate = machine->attach_program != NULL;
    run->launch.gate = machine->other_gate;
    run->launch.guards_commands = machine->guards_commands;
    run->launch.storage.memory_size = machine->limits.of[AJ_LIMIT_SCRATCH].amount;
    return TRUE;
}

static void prepare_process(AjLaunch *launch)
{
    static const struct sigaction by_default = { .sa_handler = SIG_DFL };

    sigprocmask(SIG_SETMASK, NULL, &launch->inheritance.signal_mask);
    sigaction(SIGCHLD, &by_default, &launch->inheritance.child_action);
    aj_process_raise_descriptor_limit(&launch->inheritance.descriptor_limit);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        launch->is_terminal[fd] = isatty(fd);
}

gboolean aj_prepare_launch(AjRun *run, AjPrepared *prepared, GError **error)
{
    run->launch = (AjLaunch){ .plan = run->request->plan,
                              .run_id = run->id,
                              .learns = run->request->refusals != NULL };
    prepare_process(&run->launch);
    return check_machine(run, error) && prepare_machine(run, error) &&
           prepare_storage(run, prepared, error);
}

void aj_prepared_clear(AjPrepared *prepared)
{
    g_clear_pointer(&prepared->scratch, aj_scratch_free);
    for (AjOverlayStorage *each = prepared->overlays; each != NULL && each->upper != NULL; each++) {
        g_free(each->upper);
        g_free(each->work);
    }
    g_clear_pointer(&prepared->overlays, g_free);
    g_clear_pointer(&prepared->kept_home, g_free);
}

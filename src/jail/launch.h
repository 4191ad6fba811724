/* The supervisor's side of a jail: starting it, talking to its init, and ending it. */
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "jail/overlay.h"
#include "plan/limits.h"
#include "plan/plan.h"
#include "plan/run_inputs.h"
#include "protocol/init_protocol.h"

/* Real paths on the host. Where one is NULL, that part is kept in memory. */
typedef struct {
    const char *kept_home;
    const char *caches; /* the kept home that holds the plan's caches, if it has any */
    const char *scratch;
    const char *git_copies;
    const AjOverlayStorage *overlays; /* one for each overlay of the plan */
    gint64 memory_size;               /* of all that is kept in memory; may be AJ_NO_LIMIT */
} AjStorage;

typedef struct AjBackend AjBackend;

typedef struct {
    const AjBackend *backend;
    const AjPlan *plan;
    const AjRunInputs *inputs;
    GStrv command; /* in place of the plan's, or NULL */
    const char *run_id;
    const char *name; /* of the run, or NULL */
    AjStorage storage;
    const AjLimits *limits;
    gboolean tries_bpf_gate;
    int gate; /* AJ_GATE_SECCOMP or AJ_GATE_PROXY, until the eBPF gate is in place */
    gboolean learns;
    gboolean is_terminal[3]; /* for each standard stream */

    /* As they were before the supervisor changed its own. The jail gets them back. */
    struct sigaction child_action;
    struct rlimit descriptor_limit;
} AjLaunch;

typedef struct {
    const AjBackend *backend;
    pid_t pid; /* of init */
    int control;
    gboolean walls_built;
    pid_t command; /* as numbered in the jail's /proc; 0 until it has started */
} AjJail;

/*
 * Forks the jail's first process, which builds the walls and then executes agentjail-init. Each of
 * `streams` that is not -1 replaces that standard stream.
 */
gboolean aj_jail_launch(const AjLaunch *launch, const int streams[3], AjJail *jail, GError **error);

/* Waits until the frame is sent. If the jail has failed, the next aj_jail_receive() says why. */
gboolean aj_jail_send(const AjJail *jail, const AjFrame *frame, GError **error);

/* Never waits, and reports failure through errno. */
gboolean aj_jail_order(const AjJail *jail, const AjFrame *frame);

/* While the jail starts: waits for its next frame, and fails if it has failed. */
gboolean aj_jail_receive(AjJail *jail, AjFrame *frame, int *fd, GError **error);

/* Sets the error for AJ_INIT_FAILED, or for a frame that was not expected. Returns FALSE. */
gboolean aj_jail_fail(const AjFrame *frame, GError **error);

/* Returns the environment that a command gets now. */
GStrv aj_jail_environment(const AjLaunch *launch);

typedef struct {
    char *directory; /* empty for init's own */
    char *program;
    GStrv arguments;
    GStrv environment;
    gboolean foreground; /* of its terminal */
} AjSpawn;

gboolean aj_jail_send_spawn(const AjJail *jail, const AjSpawn *spawn, GError **error);

/* Tells init to start the plan's command. Without one, the jail waits for `exec`. */
gboolean aj_jail_spawn(const AjJail *jail, const AjLaunch *launch, gboolean foreground,
                       GError **error);

/* Makes the jail end at once, without waiting for that. */
void aj_jail_abort(const AjJail *jail);

/* Ends the jail if it still runs. On return none of its processes is left. */
void aj_jail_destroy(AjJail *jail);

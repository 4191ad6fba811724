#include "services/learn_tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <seccomp.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "jail/caller.h"
#include "learn/access.h"
#include "learn/warnings.h"
#include "plan/reach.h"

struct AjLearnTracer {
    AjAccessJudge judge;
    AjSeccompListener *listener;
    GHashTable *file_calls; /* number → AjFileCall */
};

static void note_path(const AjLearnTracer *tracer, const struct seccomp_notif *request,
                      const char *path, AjFileUse use)
{
    char program[AJ_PROGRAM_NAME_SIZE];
    AjRefusal refusal;
    g_auto(GStrv) texts = aj_access_judge(&tracer->judge, path, use, &refusal);

    if (texts == NULL)
        return;
    aj_caller_name((pid_t)request->pid, program, sizeof program);
    refusal.program = program;
    if (aj_seccomp_listener_still_waits(tracer->listener, request->id))
        aj_refusals_add(tracer->judge.refusals, &refusal, NULL);
}

static void note_named(const AjLearnTracer *tracer, const struct seccomp_notif *request,
                       int directory, const char *name, AjFileUse use)
{
    if (name == NULL || *name == '\0')
        return;

    g_autofree char *link = directory == AT_FDCWD
                                ? g_strdup_printf("/proc/%u/cwd", request->pid)
                                : g_strdup_printf("/proc/%u/fd/%d", request->pid, directory);
    g_autofree char *start = *name == '/' ? g_strdup("/") : g_file_read_link(link, NULL);
    if (start == NULL || *start != '/')
        return;

    g_autofree char *path = g_build_filename(start, name, NULL);
    for (gsize length = strlen(path); length > 1 && path[length - 1] == '/'; length--)
        path[length - 1] = '\0';
    note_path(tracer, request, path, use);

    /* The kernel opens a script's interpreter without a system call that we could see. */
    g_autofree char *interpreter =
        use == AJ_USE_RUN ? aj_access_find_interpreter(&tracer->judge, path) : NULL;
    if (interpreter != NULL)
        note_path(tracer, request, interpreter, use);
}

static AjFileUse use_of_open(int flags)
{
    if (flags & O_PATH)
        return AJ_USE_STAT;

    gboolean writes = (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC);
    if (flags & O_CREAT)
        return writes || (flags & O_EXCL) ? AJ_USE_CREATE : AJ_USE_ENSURE;
    return writes ? AJ_USE_WRITE : AJ_USE_READ;
}

static void note_argument(const AjLearnTracer *tracer, const struct seccomp_notif *request,
                          gboolean is_at, int number, AjFileUse use)
{
    const __u64 *arguments = request->data.args;
    g_autofree char *name = aj_caller_read_string((pid_t)request->pid, arguments[number]);

    note_named(tracer, request, is_at ? (int)arguments[number - 1] : AT_FDCWD, name,
               use == AJ_USE_OPEN ? use_of_open((int)arguments[number + 1]) : use);
}

static void note_socket(const AjLearnTracer *tracer, const struct seccomp_notif *request)
{
    struct sockaddr_un address = { 0 };

    if (aj_caller_read((pid_t)request->pid, request->data.args[1], &address,
                       MIN((guint32)request->data.args[2], sizeof address - 1)) &&
        address.sun_family == AF_UNIX)
        note_named(tracer, request, AT_FDCWD, address.sun_path,
                   request->data.nr == SYS_bind ? AJ_USE_ADD : AJ_USE_WRITE);
}

static int observe(const struct seccomp_notif *request, gpointer data)
{
    const AjLearnTracer *tracer = data;
    const AjFileCall *call =
        g_hash_table_lookup(tracer->file_calls, GINT_TO_POINTER(request->data.nr));
    gboolean names_socket = request->data.nr == SYS_connect || request->data.nr == SYS_bind;

    if (names_socket)
        note_socket(tracer, request);
    if (call != NULL)
        note_argument(tracer, request, call->is_at, call->path, call->use);
    if (call != NULL && call->other_use != AJ_USE_NONE)
        note_argument(tracer, request, call->is_at, call->other_path, call->other_use);
    return call != NULL || names_socket || request->data.nr == SYS_listen ? AJ_CARRY_ON : ENOSYS;
}

AjLearnTracer *aj_learn_tracer_new(const AjRunContext *run, int root, AjSeccompListener *listener,
                                   AjRefusals *refusals)
{
    const AjPlan *plan = run->plan;
    AjLearnTracer *tracer = g_new(AjLearnTracer, 1);

    *tracer = (AjLearnTracer){ { run, aj_reach_table_new(plan), root, refusals,
                                 aj_warnings_find_run_outside(plan) },
                               listener,
                               g_hash_table_new(NULL, NULL) };
    for (const AjFileCall *call = aj_file_calls; call->name != NULL; call++)
        g_hash_table_insert(tracer->file_calls,
                            GINT_TO_POINTER(seccomp_syscall_resolve_name(call->name)),
                            (gpointer)call);
    aj_seccomp_listener_observe(listener, observe, tracer);
    return tracer;
}

void aj_learn_tracer_free(AjLearnTracer *tracer)
{
    g_hash_table_unref(tracer->judge.reach);
    g_ptr_array_unref(tracer->judge.run_outside);
    g_hash_table_unref(tracer->file_calls);
    g_free(tracer);
}

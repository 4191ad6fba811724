#include "services/exec_listener.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/fd.h"
#include "jail/caller.h"
#include "jail/io_timeout.h"
#include "services/exec_request.h"

enum {
    /* On a busy machine, the caller may wait long for a processor between two directories. */
    PATH_SEARCH_US = 5 * G_USEC_PER_SEC,
    STALL_US = 10000,
};

struct AjExecListener {
    AjCommandRules *rules;
    AjSeccompListener *listener;
    GPtrArray *calls;

    /* The last refusal. A search through PATH repeats it for each further directory. */
    pid_t refused_caller;
    char *refused_line;
    gint64 refused_until;
    gint64 silent_until; /* set after a write to a caller's standard error has stalled */
};

/* A call that has not been answered yet. */
typedef struct {
    AjExecListener *owner;
    guint64 id;
    pid_t caller;
    char *line;
    AjAttempt *attempt;
} Call;

static void write_to_caller(const Call *call, const char *refusal)
{
    g_autofree char *text = g_strdup_printf("agentjail: %s\n", refusal);
    AjExecListener *self = call->owner;
    gint64 start = g_get_monotonic_time();

    if (start < self->silent_until || !aj_io_timeout(TRUE))
        return;

    /* One try only: the refusal stands whether or not the caller can be told. */
    int stream = aj_caller_take_fd(call->caller, STDERR_FILENO);
    gboolean told = stream >= 0 && aj_seccomp_listener_still_waits(self->listener, call->id) &&
                    poll(&(struct pollfd){ stream, POLLOUT, 0 }, 1, 0) > 0 &&
                    write(stream, text, strlen(text)) > 0;
    aj_fd_clear(&stream);
    aj_io_timeout(FALSE);
    if (!told && g_get_monotonic_time() - start > STALL_US)
        self->silent_until = start + G_USEC_PER_SEC;
}

static void on_judged(const char *refusal, gpointer data)
{
    Call *call = data;
    AjExecListener *self = call->owner;

    if (refusal != NULL) {
        write_to_caller(call, refusal);
        g_free(self->refused_line);
        self->refused_line = g_steal_pointer(&call->line);
        self->refused_caller = call->caller;
        self->refused_until = g_get_monotonic_time() + PATH_SEARCH_US;
    }
    aj_seccomp_listener_answer(self->listener, call->id, refusal == NULL ? AJ_CARRY_ON : EPERM);
    g_ptr_array_remove_fast(self->calls, call);
}

static void judge(AjExecListener *self, guint64 id, const AjExecRequest *request)
{
    gboolean is_cut_short;
    g_auto(GStrv) arguments = aj_exec_request_arguments(request, &is_cut_short);
    g_autofree char *joined = g_strjoinv(" ", arguments);
    g_autofree char *line = g_strjoin(" ", request->name, joined, NULL);

    if (request->caller == self->refused_caller && g_strcmp0(line, self->refused_line) == 0 &&
        g_get_monotonic_time() < self->refused_until) {
        aj_seccomp_listener_answer(self->listener, id, EPERM);
        return;
    }

    AjCommand command = { request->caller, request->caller, request->name, arguments,
                          is_cut_short };
    Call *call = g_new(Call, 1);

    *call = (Call){ self, id, request->caller, g_steal_pointer(&line), NULL };
    g_ptr_array_add(self->calls, call);
    aj_command_rules_judge(self->rules, &command, on_judged, call, &call->attempt);
}

static void on_exec(const struct seccomp_notif *notification, gpointer data)
{
    AjExecListener *self = data;
    g_auto(AjExecRequest) request;

    /* A bad pointer gets the kernel's own EFAULT. Any other unreadable call is refused. */
    if (!aj_exec_request_read(notification, &request))
        aj_seccomp_listener_answer(self->listener, notification->id,
                                   errno == EFAULT ? EFAULT : EPERM);
    else if (!aj_command_rules_concern(self->rules, request.name) ||
             aj_exec_request_will_miss(&request))
        aj_seccomp_listener_answer(self->listener, notification->id, AJ_CARRY_ON);
    else
        judge(self, notification->id, &request);
}

static void call_free(gpointer data)
{
    Call *call = data;

    aj_attempt_cancel(&call->attempt);
    g_free(call->line);
    g_free(call);
}

AjExecListener *aj_exec_listener_new(AjCommandRules *rules, AjSeccompListener *listener)
{
    AjExecListener *self = g_new(AjExecListener, 1);

    *self = (AjExecListener){ rules, listener, .calls = g_ptr_array_new_with_free_func(call_free) };
    aj_seccomp_listener_route(listener, SYS_execve, on_exec, self);
    aj_seccomp_listener_route(listener, SYS_execveat, on_exec, self);
    return self;
}

void aj_exec_listener_free(AjExecListener *self)
{
    g_ptr_array_unref(self->calls);
    g_free(self->refused_line);
    g_free(self);
}

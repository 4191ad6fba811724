#include "run/exec_server.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "common/fd.h"
#include "common/tree.h"
#include "jail/prompt.h"
#include "plan/environment.h"
#include "plan/secret_sources.h"
#include "policy/lookup.h"
#include "protocol/control_protocol.h"
#include "protocol/exec_protocol.h"

static const char *const terminal_variables[] = {
    "TERM",        "TERM_PROGRAM", "TERM_PROGRAM_VERSION",
    "COLORTERM",   "COLORFGBG",    "NO_COLOR",
    "FORCE_COLOR", "COLUMNS",      "LINES",
};

typedef struct {
    int socket;
    gboolean wants_terminal;
    char *program;
    char *directory;
} Request;

struct AjExecServer {
    const AjRun *run;
    GQueue waiting;
    guint watch;
};

static void request_free(gpointer data)
{
    Request *request = data;

    aj_fd_clear(&request->socket);
    g_free(request->program);
    g_free(request->directory);
    g_free(request);
}

/* A path such as /tmp exists in the jail too, but is another directory there. */
static gboolean jail_has(const AjPlan *plan, const char *directory)
{
    return *directory == '/' && aj_layout_lookup(plan->layout, directory)->kind == AJ_MOUNT_HOST;
}

static GVariant *describe_jail(const AjRun *run, const char *directory)
{
    const AjPlan *plan = run->context.plan;
    g_auto(GStrv) environment = aj_jail_environment(&run->launch);
    g_autoptr(GPtrArray) passed = g_ptr_array_new();
    g_autoptr(GPtrArray) secrets = g_ptr_array_new();
    g_autofree char *scripts = aj_prompt_directory(&run->launch);
    g_autofree char *mark = aj_prompt_mark(&run->launch);

    for (gsize i = 0; i < G_N_ELEMENTS(terminal_variables); i++) {
        const AjRule *rule = aj_policy_variable_rule(plan->policy, terminal_variables[i]);

        if (rule != NULL && rule->verdict == AJ_VERDICT_PASS)
            g_ptr_array_add(passed, (gpointer)terminal_variables[i]);
    }
    for (guint i = 0; i < plan->secrets->len; i++)
        g_ptr_array_add(secrets, ((const AjSecretSource *)plan->secrets->pdata[i])->rule->subject);
    g_ptr_array_add(passed, NULL);
    g_ptr_array_add(secrets, NULL);

    if (jail_has(plan, directory))
        aj_environment_set(&environment, "PWD", directory);
    else
        directory = "";
    return g_variant_new(AJ_EXEC_SETTINGS_FORMAT, environment, passed->pdata, secrets->pdata,
                         directory, scripts, mark,
                         plan->policy->rules[AJ_SECTION_COMMANDS]->len > 0);
}

/* Programs look their terminal up by name, so it comes from the jail's /dev/pts if there is one. */
static int open_terminal(const AjRun *run)
{
    const int flags = O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC;

    return run->context.plan->features & AJ_HAS_MOUNTS
               ? aj_tree_open(run->handles[AJ_HANDLE_ROOT], "dev/pts/ptmx", flags)
               : open("/dev/ptmx", flags);
}

/* Takes `fd`, which is -1 after a failure. */
static gboolean send_descriptor(int socket, guint16 kind, int fd)
{
    aj_autofd int owned = fd;

    return owned >= 0 && aj_frame_send(socket, &(AjFrame){ .kind = kind }, owned, MSG_DONTWAIT);
}

static int write_settings(const AjRun *run, const char *directory)
{
    aj_autofd int file = memfd_create("settings", MFD_CLOEXEC);

    return file >= 0 && aj_fd_put_variant(file, describe_jail(run, directory)) ? aj_fd_steal(&file)
                                                                               : -1;
}

/* Reports failure through errno. */
static gboolean connect_to_init(const AjRun *run, const Request *request)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return FALSE;

    aj_autofd int clients = ends[0];
    aj_autofd int leaders = ends[1];
    if ((request->wants_terminal &&
         !send_descriptor(leaders, AJ_EXEC_TERMINAL, open_terminal(run))) ||
        !send_descriptor(leaders, AJ_EXEC_SETTINGS, write_settings(run, request->directory)) ||
        !send_descriptor(request->socket, AJ_CONTROL_EXEC_SESSION, aj_fd_steal(&clients)))
        return FALSE;

    /* Nothing can run until init has the socket, so the log comes first. */
    aj_audit_record_each(run->decider->audit, &(AjEvent){ "exec", .subject = request->program });
    return aj_frame_send(run->jail.control, &(AjFrame){ .kind = AJ_INIT_SESSION }, leaders,
                         MSG_DONTWAIT);
}

static gboolean on_room(int control, GIOCondition condition, gpointer data)
{
    AjExecServer *server = data;
    Request *request = g_queue_pop_head(&server->waiting);
    gboolean has_ended = server->run->jail.control != control || condition != G_IO_OUT;

    if (has_ended || !connect_to_init(server->run, request))
        aj_frame_send(request->socket,
                      &(AjFrame){ .kind = AJ_CONTROL_EXEC_SESSION, has_ended ? ESRCH : errno }, -1,
                      MSG_DONTWAIT);
    request_free(request);

    if (server->waiting.length == 0)
        server->watch = 0;
    return server->watch != 0;
}

void aj_exec_server_handle(int socket, const AjFrame *frame, gpointer data)
{
    AjExecServer *server = data;
    const AjJail *jail = &server->run->jail;
    Request *request = g_new(Request, 1);

    *request = (Request){ socket, frame->id != 0, g_strdup(frame->body),
                          g_strdup(frame->body + MIN(strlen(frame->body) + 1, frame->length)) };
    g_queue_push_tail(&server->waiting, request);

    /* Many clients must not fill init's socket, or an order to stop the jail would be lost. */
    if (server->watch == 0 && jail->control < 0)
        on_room(jail->control, G_IO_HUP, server);
    else if (server->watch == 0)
        server->watch = g_unix_fd_add(jail->control, G_IO_OUT, on_room, server);
}

AjExecServer *aj_exec_server_new(const AjRun *run)
{
    AjExecServer *server = g_new(AjExecServer, 1);

    *server = (AjExecServer){ .run = run, .waiting = G_QUEUE_INIT };
    return server;
}

void aj_exec_server_free(AjExecServer *server)
{
    g_clear_handle_id(&server->watch, g_source_remove);
    g_queue_clear_full(&server->waiting, request_free);
    g_free(server);
}

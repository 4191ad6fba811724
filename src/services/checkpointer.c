#include "services/checkpointer.h"

#include <glib-unix.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "protocol/frame.h"
#include "protocol/helper.h"
#include "services/checkpoint_worker.h"

enum {
    /* A user who presses Ctrl-C again and again to stop the command still gets the summary. */
    CTRL_C_AFTER_US = 2 * G_USEC_PER_SEC,
};

typedef struct {
    AjCheckpointKind kind;
    GString *body;
    void (*done)(gpointer data);
    gpointer data;
} Request;

struct AjCheckpointer {
    AjDecider *decider;
    GPid worker; /* 0 if it has ended */
    int socket;
    guint watch;
    guint timer;
    GQueue requests; /* the worker has the first */
    char *start_id;
    char *start_failure;
    gboolean has_shown_progress;
};

static void send_first(const AjCheckpointer *checkpointer)
{
    const Request *request = checkpointer->requests.head->data;
    AjFrame frame = { AJ_WORKER_TAKE, request->kind, request->body->len, request->body->str };

    /* A failure shows as the end of the stream. */
    if (!aj_frame_send(checkpointer->socket, &frame, -1, 0))
        shutdown(checkpointer->socket, SHUT_RDWR);
}

/* `text` is the checkpoint's id, or else why there is none. */
static void complete_first(AjCheckpointer *checkpointer, gboolean succeeded, const char *text)
{
    g_autofree Request *request = g_queue_pop_head(&checkpointer->requests);

    if (request->kind == AJ_CHECKPOINT_START)
        *(succeeded ? &checkpointer->start_id : &checkpointer->start_failure) = g_strdup(text);
    else if (!succeeded)
        aj_summary_add_warning(checkpointer->decider->summary, "a checkpoint is missing: %s", text);
    if (checkpointer->worker != 0 && checkpointer->requests.length > 0)
        send_first(checkpointer);

    g_string_free(request->body, TRUE);
    if (request->done != NULL)
        request->done(request->data);
}

static void stop_worker(AjCheckpointer *checkpointer)
{
    aj_helper_kill(&checkpointer->worker);
    g_clear_handle_id(&checkpointer->watch, g_source_remove);
    aj_fd_clear(&checkpointer->socket);
}

static void show_progress(AjCheckpointer *checkpointer, const char *text)
{
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "\ragentjail: taking a checkpoint: %s\033[K", text);
    else if (!checkpointer->has_shown_progress && checkpointer->start_id == NULL)
        aj_say("taking a checkpoint; later ones read only what has changed");
    checkpointer->has_shown_progress = TRUE;
}

static gboolean on_reply(int socket, GIOCondition condition, gpointer data)
{
    AjCheckpointer *checkpointer = data;
    g_auto(AjFrame) reply = { 0 };

    (void)condition;
    if (!aj_frame_receive(socket, &reply, NULL)) {
        stop_worker(checkpointer);
        while (checkpointer->worker == 0 && checkpointer->requests.length > 0)
            complete_first(checkpointer, FALSE, "the process that takes them was killed");
    } else if (reply.kind == AJ_WORKER_PROGRESS) {
        show_progress(checkpointer, reply.body);
    } else if (reply.kind == AJ_WORKER_WARNING) {
        aj_summary_add_warning(checkpointer->decider->summary, "%s", reply.body);
    } else {
        complete_first(checkpointer, reply.kind == AJ_WORKER_TAKEN, reply.body);
    }
    return G_SOURCE_CONTINUE;
}

/* Takes `body`. A worker that has died is replaced. */
static void request(AjCheckpointer *checkpointer, AjCheckpointKind kind, GString *body,
                    void (*done)(gpointer data), gpointer data)
{
    g_autoptr(GError) error = NULL;

    g_queue_push_tail(&checkpointer->requests,
                      g_memdup2(&(Request){ kind, body, done, data }, sizeof(Request)));
    if (checkpointer->worker == 0) {
        checkpointer->socket = aj_checkpoint_worker_start(
            checkpointer->decider->run, checkpointer->start_id, &checkpointer->worker, &error);
        if (checkpointer->socket < 0) {
            complete_first(checkpointer, FALSE, error->message);
            return;
        }
        checkpointer->watch = g_unix_fd_add(checkpointer->socket, G_IO_IN, on_reply, checkpointer);
    }
    if (checkpointer->requests.length == 1)
        send_first(checkpointer);
}

static void await_all(AjCheckpointer *checkpointer)
{
    while (checkpointer->requests.length > 0)
        on_reply(checkpointer->socket, G_IO_IN, checkpointer);
    if (checkpointer->has_shown_progress && isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
    checkpointer->has_shown_progress = FALSE;
}

/* Signals are blocked once the command has run. If Ctrl-C ends us, the janitor finishes the run. */
static void await_all_or_ctrl_c(AjCheckpointer *checkpointer)
{
    gint64 deadline = g_get_monotonic_time() + CTRL_C_AFTER_US;
    gint64 left_ms;
    sigset_t interrupt;
    sigset_t before;

    while (checkpointer->requests.length > 0 &&
           (left_ms = (deadline - g_get_monotonic_time()) / 1000) > 0 &&
           poll(&(struct pollfd){ checkpointer->socket, POLLIN, 0 }, 1, (int)left_ms) > 0)
        on_reply(checkpointer->socket, G_IO_IN, checkpointer);

    sigemptyset(&interrupt);
    if (checkpointer->requests.length > 0)
        sigaddset(&interrupt, SIGINT);
    while (sigtimedwait(&interrupt, NULL, &(struct timespec){ 0 }) > 0)
        continue;
    sigprocmask(SIG_UNBLOCK, &interrupt, &before);
    await_all(checkpointer);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static gboolean on_timer(gpointer data)
{
    AjCheckpointer *checkpointer = data;

    if (checkpointer->requests.length == 0)
        request(checkpointer, AJ_CHECKPOINT_TIMER, g_string_new(NULL), NULL, NULL);
    return G_SOURCE_CONTINUE;
}

AjCheckpointer *aj_checkpointer_new(AjDecider *decider)
{
    AjCheckpointer *checkpointer = g_new(AjCheckpointer, 1);
    gint64 interval = aj_policy_number(aj_decider_policy(decider), AJ_SETTING_CHECKPOINTS_EVERY);

    *checkpointer = (AjCheckpointer){ .decider = decider, .socket = -1 };
    if (interval <= G_MAXUINT)
        checkpointer->timer = g_timeout_add((guint)interval, on_timer, checkpointer);
    request(checkpointer, AJ_CHECKPOINT_START, g_string_new(NULL), NULL, NULL);
    return checkpointer;
}

static void request_free(gpointer request)
{
    g_string_free(((Request *)request)->body, TRUE);
    g_free(request);
}

void aj_checkpointer_free(AjCheckpointer *checkpointer)
{
    stop_worker(checkpointer);
    g_clear_handle_id(&checkpointer->timer, g_source_remove);
    g_queue_clear_full(&checkpointer->requests, request_free);
    g_free(checkpointer->start_id);
    g_free(checkpointer->start_failure);
    g_free(checkpointer);
}

gboolean aj_checkpointer_await_start(AjCheckpointer *checkpointer, GError **error)
{
    const AjPolicy *policy = aj_decider_policy(checkpointer->decider);
    char line[8] = "";

    await_all(checkpointer);
    if (checkpointer->start_id != NULL)
        return TRUE;

    if (!isatty(STDIN_FILENO) || !isatty(STDERR_FILENO) ||
        aj_policy_number(policy, AJ_SETTING_ASK) == AJ_ASK_NEVER)
        return aj_fail(error,
                       "no checkpoint can be taken: %s; to run without one: --set "
                       "jail.checkpoints=off",
                       checkpointer->start_failure);

    aj_say("no checkpoint can be taken: %s", checkpointer->start_failure);
    aj_ask_line("What this run does could not be undone. Run it anyway? [y/N]", line, sizeof line);
    return aj_text_matches("(?i)y(es)?", line) ||
           aj_fail(error, "nothing was run; mend that, and start it again");
}

const char *aj_checkpointer_start_id(const AjCheckpointer *checkpointer)
{
    return checkpointer->start_id;
}

void aj_checkpointer_before_command(AjCheckpointer *checkpointer, const char *command,
                                    const GPtrArray *paths, void (*done)(gpointer data),
                                    gpointer data)
{
    g_autofree char *shown = aj_text_escape_short(command, 100);
    GString *body = g_string_new(shown);

    for (guint i = 0; paths != NULL && i < paths->len; i++)
        g_string_append(g_string_append_c(body, '\0'), paths->pdata[i]);
    if (body->len > AJ_FRAME_MAX_BODY)
        g_string_assign(body, shown);
    request(checkpointer, AJ_CHECKPOINT_COMMAND, body, done, data);
}

void aj_checkpointer_finish(AjCheckpointer *checkpointer)
{
    /* The commands that still wait have ended with the jail. */
    while (checkpointer->requests.length > 1) {
        g_autofree Request *waiting = g_queue_pop_tail(&checkpointer->requests);

        g_string_free(waiting->body, TRUE);
        waiting->done(waiting->data);
    }
    await_all_or_ctrl_c(checkpointer);
    request(checkpointer, AJ_CHECKPOINT_END, g_string_new(NULL), NULL, NULL);
    await_all_or_ctrl_c(checkpointer);
}

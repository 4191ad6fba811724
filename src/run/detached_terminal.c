#include "run/detached_terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>

#include "common/error.h"
#include "common/fd.h"
#include "console/modes.h"
#include "console/output_filter.h"
#include "protocol/control_protocol.h"
#include "store/output_record.h"

enum {
    REPLAY_BYTES = 256 * 1024,
    /* A client that is further behind skips to the present. Further keys are dropped. */
    MAX_QUEUED_BYTES = 4 * 1024 * 1024,
    /* More than a pseudo-terminal can buffer. */
    MAX_DRAINED_BLOCKS = 256,
    LAST_OUTPUT_US = 2 * G_USEC_PER_SEC,
    /* How long a false size outlasts the start of the command's answer to it. */
    REDRAW_MS = 150,
    /* After this long without an answer, a key ends the false size. */
    NO_REDRAW_US = 2 * G_USEC_PER_SEC,
};

typedef struct {
    AjDetachedTerminal *terminal;
    int socket;
    guint read_watch;
    guint write_watch;
    GString *queue;
    gboolean is_behind;
    struct winsize size;
} Client;

struct AjDetachedTerminal {
    const AjRunContext *run;
    AjSummary *summary;
    int master; /* -1 once the jail has ended */
    guint read_watch;
    guint write_watch;
    GString *keys;
    GPtrArray *clients; /* the last one's size counts */
    struct winsize size;
    gint64 redraw_asked; /* monotonic; 0 unless a false size waits for the command's answer */
    guint size_timer;    /* runs while the command answers */
    AjOutputFilter filter;
    AjModes modes;
    AjOutputRecord *record;
};

/* Some programs do not start until a terminal has answered these. */
static const char *const replies[][2] = {
    { "[c", "\033[?62;22c" },
    { "[0c", "\033[?62;22c" },
    { "[5n", "\033[0n" },
    { "[6n", "\033[1;1R" },
};

static gboolean write_keys(int master, GIOCondition condition, gpointer data)
{
    AjDetachedTerminal *terminal = data;
    gssize written = write(master, terminal->keys->str, terminal->keys->len);
    gboolean has_failed = written < 0 && (errno != EAGAIN || (condition & G_IO_HUP));

    g_string_erase(terminal->keys, 0, has_failed ? -1 : MAX(written, 0));
    if (terminal->keys->len > 0)
        return G_SOURCE_CONTINUE;
    terminal->write_watch = 0;
    return G_SOURCE_REMOVE;
}

static void type(AjDetachedTerminal *terminal, const char *keys, gsize length)
{
    if (terminal->keys->len < MAX_QUEUED_BYTES)
        g_string_append_len(terminal->keys, keys, (gssize)length);
    if (terminal->write_watch == 0)
        terminal->write_watch = g_unix_fd_add(terminal->master, G_IO_OUT, write_keys, terminal);
}

static gboolean set_true_size(gpointer data)
{
    AjDetachedTerminal *terminal = data;

    g_clear_handle_id(&terminal->size_timer, g_source_remove);
    terminal->redraw_asked = 0;
    ioctl(terminal->master, TIOCSWINSZ, &terminal->size);
    return G_SOURCE_REMOVE;
}

/* Node and others redraw only when the size has changed, so it is false until they do. */
static void update_size(AjDetachedTerminal *terminal, gboolean with_redraw)
{
    const GPtrArray *clients = terminal->clients;
    const Client *latest = clients->len == 0 ? NULL : clients->pdata[clients->len - 1];
    struct winsize now;
    struct termios modes;

    if (latest != NULL && latest->size.ws_row > 0 && latest->size.ws_col > 1)
        terminal->size = latest->size;
    /* A program that reads whole lines draws no screen. */
    if (!with_redraw || ioctl(terminal->master, TIOCGWINSZ, &now) < 0 ||
        now.ws_col != terminal->size.ws_col || tcgetattr(terminal->master, &modes) < 0 ||
        (modes.c_lflag & ICANON && !terminal->modes.is_alternate)) {
        set_true_size(terminal);
        return;
    }

    now = terminal->size;
    now.ws_col--;
    ioctl(terminal->master, TIOCSWINSZ, &now);
    g_clear_handle_id(&terminal->size_timer, g_source_remove);
    terminal->redraw_asked = g_get_monotonic_time();
}

/* Queues what brings a fresh terminal to the present state. */
static void catch_up(Client *client)
{
    AjDetachedTerminal *terminal = client->terminal;
    const AjOutputFilter *filter = &terminal->filter;
    g_autoptr(GString) drawing =
        aj_output_record_read(terminal->run->store, terminal->run->id, REPLAY_BYTES);

    aj_modes_set(&terminal->modes, drawing, client->queue);
    /* The next output may be the rest of a code. */
    if (filter->state != AJ_OUTPUT_TEXT && filter->verdict == AJ_CODE_UNDECIDED)
        g_string_append_len(client->queue, filter->held, (gssize)filter->length);
    client->is_behind = FALSE;
    update_size(terminal, TRUE);
}

/* Returns FALSE if the socket is full. A client that has gone is noticed by its reader. */
static gboolean send_queued(Client *client)
{
    GString *queue = client->queue;
    gsize sent = 0;

    if (client->is_behind) {
        if (!aj_frame_send(client->socket, &(AjFrame){ .kind = AJ_CONTROL_START_OVER }, -1,
                           MSG_DONTWAIT))
            return errno != EAGAIN;
        catch_up(client);
    }
    while (sent < queue->len) {
        AjFrame frame = { AJ_CONTROL_OUTPUT, 0, MIN(queue->len - sent, AJ_CONTROL_MAX_BYTES),
                          queue->str + sent };

        if (!aj_frame_send(client->socket, &frame, -1, MSG_DONTWAIT) && errno == EAGAIN)
            break;
        sent += frame.length;
    }
    return g_string_erase(queue, 0, (gssize)sent)->len == 0;
}

static gboolean on_room(int socket, GIOCondition condition, gpointer data)
{
    Client *client = data;

    (void)socket, (void)condition;
    if (!send_queued(client))
        return G_SOURCE_CONTINUE;
    client->write_watch = 0;
    return G_SOURCE_REMOVE;
}

static void show(Client *client, const char *output, gsize length)
{
    client->is_behind |= client->queue->len > MAX_QUEUED_BYTES;
    if (client->is_behind)
        g_string_truncate(client->queue, 0);
    else
        g_string_append_len(client->queue, output, (gssize)length);
    if (client->write_watch == 0 && !send_queued(client))
        client->write_watch = g_unix_fd_add(client->socket, G_IO_OUT, on_room, client);
}

/* The record is replayed, so it must hold no query: the reply would arrive as keys. */
static gboolean note_code(const char *code, gpointer data)
{
    AjDetachedTerminal *terminal = data;

    if (terminal->filter.in_tmux)
        return FALSE;
    for (gsize i = 0; terminal->clients->len == 0 && i < G_N_ELEMENTS(replies); i++)
        if (strcmp(code, replies[i][0]) == 0)
            type(terminal, replies[i][1], strlen(replies[i][1]));
    aj_modes_note(&terminal->modes, code);
    return aj_code_only_draws(code);
}

/* Returns what read(2) did. Each client filters for itself, since it knows its user's keys. */
static gssize take_output(AjDetachedTerminal *terminal)
{
    char output[16384];
    gssize length = read(terminal->master, output, sizeof output);

    if (length <= 0)
        return length;

    g_autoptr(GString) drawing = g_string_sized_new(length);
    aj_output_filter(&terminal->filter, output, length, FALSE, drawing);
    if (!aj_output_record_append(terminal->record, drawing))
        aj_summary_add_warning(terminal->summary, "some of the output could not be recorded: %s",
                               g_strerror(errno));
    for (guint i = 0; i < terminal->clients->len; i++)
        show(terminal->clients->pdata[i], output, length);
    return length;
}

static gboolean on_output(int master, GIOCondition condition, gpointer data)
{
    AjDetachedTerminal *terminal = data;

    (void)master;
    if (terminal->redraw_asked != 0) {
        terminal->redraw_asked = 0;
        terminal->size_timer = g_timeout_add(REDRAW_MS, set_true_size, terminal);
    }
    if (take_output(terminal) > 0 || !(condition & (G_IO_HUP | G_IO_ERR)))
        return G_SOURCE_CONTINUE;
    terminal->read_watch = 0;
    return G_SOURCE_REMOVE;
}

static void client_free(gpointer data)
{
    Client *client = data;

    g_source_remove(client->read_watch);
    g_clear_handle_id(&client->write_watch, g_source_remove);
    aj_fd_clear(&client->socket);
    g_string_free(client->queue, TRUE);
    g_free(client);
}

static void take_size(Client *client, const AjFrame *frame)
{
    GPtrArray *clients = client->terminal->clients;
    guint index;

    if (frame->length == sizeof client->size)
        memcpy(&client->size, frame->body, sizeof client->size);
    if (g_ptr_array_find(clients, client, &index))
        g_ptr_array_steal_index(clients, index);
    g_ptr_array_add(clients, client);
}

static gboolean on_request(int socket, GIOCondition condition, gpointer data)
{
    Client *client = data;
    AjDetachedTerminal *terminal = client->terminal;
    g_auto(AjFrame) frame = { 0 };

    (void)condition;
    if (!aj_frame_receive_packet(socket, &frame)) {
        g_ptr_array_remove(terminal->clients, client);
        update_size(terminal, FALSE);
    } else if (frame.kind == AJ_CONTROL_KEYS) {
        if (terminal->redraw_asked != 0 &&
            g_get_monotonic_time() > terminal->redraw_asked + NO_REDRAW_US)
            set_true_size(terminal);
        type(terminal, frame.body, frame.length);
    } else if (frame.kind == AJ_CONTROL_RESIZE || frame.kind == AJ_CONTROL_REDRAW) {
        take_size(client, &frame);
        update_size(terminal, frame.kind == AJ_CONTROL_REDRAW);
    }
    return G_SOURCE_CONTINUE;
}

void aj_detached_terminal_attach(int socket, const AjFrame *request, gpointer data)
{
    AjDetachedTerminal *terminal = data;

    if (terminal->master < 0) {
        aj_fd_clear(&socket);
        return;
    }

    Client *client = g_new(Client, 1);
    *client = (Client){ .terminal = terminal,
                        .socket = socket,
                        .read_watch = g_unix_fd_add(socket, G_IO_IN, on_request, client),
                        .queue = g_string_new(NULL),
                        .is_behind = TRUE };
    take_size(client, request);
    show(client, "", 0);
}

AjDetachedTerminal *aj_detached_terminal_new(const AjRunContext *run, AjSummary *summary,
                                             int master, GError **error)
{
    aj_autofd int owned = master;
    struct winsize size = { 0 };
    struct termios modes;

    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && size.ws_row == 0; fd++)
        ioctl(fd, TIOCGWINSZ, &size);
    if (size.ws_row == 0 || size.ws_col <= 1)
        size = (struct winsize){ .ws_row = 24, .ws_col = 80 };

    gboolean has_modes = tcgetattr(master, &modes) == 0;
    modes.c_iflag |= IUTF8;
    if (!has_modes || tcsetattr(master, TCSANOW, &modes) < 0 ||
        ioctl(master, TIOCSWINSZ, &size) < 0) {
        aj_fail_errno(error, "cannot set up the terminal");
        return NULL;
    }

    AjDetachedTerminal *terminal = g_new(AjDetachedTerminal, 1);
    *terminal = (AjDetachedTerminal){
        .run = run,
        .summary = summary,
        .master = aj_fd_steal(&owned),
        .read_watch = g_unix_fd_add(master, G_IO_IN, on_output, terminal),
        .keys = g_string_new(NULL),
        .clients = g_ptr_array_new_with_free_func(client_free),
        .size = size,
        .filter = { .accepts = note_code, .data = terminal },
        .record = aj_output_record_new(run->store, run->id),
    };
    return terminal;
}

void aj_detached_terminal_close(AjDetachedTerminal *terminal)
{
    gint64 deadline = g_get_monotonic_time() + LAST_OUTPUT_US;

    for (int i = 0; i < MAX_DRAINED_BLOCKS && take_output(terminal) > 0; i++)
        continue;
    for (guint i = 0; i < terminal->clients->len; i++) {
        Client *client = terminal->clients->pdata[i];
        gint64 left_ms;

        while (!send_queued(client) && (left_ms = (deadline - g_get_monotonic_time()) / 1000) > 0)
            poll(&(struct pollfd){ client->socket, POLLOUT, 0 }, 1, (int)left_ms);
    }
    g_ptr_array_set_size(terminal->clients, 0);
    g_clear_handle_id(&terminal->read_watch, g_source_remove);
    g_clear_handle_id(&terminal->write_watch, g_source_remove);
    g_clear_handle_id(&terminal->size_timer, g_source_remove);
    aj_fd_clear(&terminal->master);
}

void aj_detached_terminal_free(AjDetachedTerminal *terminal)
{
    aj_detached_terminal_close(terminal);
    aj_output_record_free(terminal->record);
    g_ptr_array_unref(terminal->clients);
    g_string_free(terminal->keys, TRUE);
    g_free(terminal);
}

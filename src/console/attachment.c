#include "console/attachment.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "common/error.h"
#include "common/fd.h"
#include "console/key_presses.h"
#include "console/modes.h"
#include "console/output_filter.h"
#include "store/live.h"

enum {
    LOOK_FOR_QUESTIONS_MS = 1000,
    /* How long the list of questions stays before the command's screen replaces it. */
    READING_MS = 3000,
    /* Keys are dropped if the supervisor takes none for this long, so that Ctrl-\ still works. */
    STALL_MS = 2000,
};

/* Ctrl-\ as a byte, in xterm's modifyOtherKeys, and in kitty's protocol with any lock key. */
static const char detach_key[] = "\\x1c|\\e\\[27;5;92~|"
                                 "\\e\\[(92(:\\d*){0,2}|\\d+:\\d*:92);(5|69|133|197)(:1)?u";

/* On the top line. The question itself is never shown here, where the jail could imitate it. */
static const char question_notice[] =
    "\a\0337\033[H\033[0;7m agentjail: a question waits; Ctrl-\\ shows it \033[m\033[K\0338";

typedef struct {
    const AjAttachSetup *setup;
    struct termios saved;
    GRegex *detach_key;
    AjOutputFilter filter;
    AjKeyPresses presses;
    AjModes modes;
    gboolean has_begun;
    gboolean has_ended;
    gboolean has_shown_notice;
} Attachment;

static gboolean note_code(const char *code, gpointer data)
{
    Attachment *attachment = data;

    if (!attachment->filter.in_tmux)
        aj_modes_note(&attachment->modes, code);
    return TRUE;
}

static gboolean put(const GString *text)
{
    for (gsize done = 0; done < text->len;) {
        gssize length = write(STDOUT_FILENO, text->str + done, text->len - done);

        /* Another program may have left the terminal non-blocking. */
        if (length < 0 && errno == EAGAIN)
            poll(&(struct pollfd){ STDOUT_FILENO, POLLOUT, 0 }, 1, -1);
        else if (length < 0 && errno != EINTR)
            return FALSE;
        done += MAX(length, 0);
    }
    return TRUE;
}

static gboolean show(Attachment *attachment, const char *output, gsize length)
{
    g_autoptr(GString) shown = g_string_new(NULL);

    aj_output_filter(&attachment->filter, output, length,
                     aj_key_presses_are_recent(&attachment->presses, g_get_monotonic_time()),
                     shown);
    return put(shown);
}

static void reset_screen(Attachment *attachment)
{
    g_autoptr(GString) codes = g_string_new(NULL);

    aj_output_filter_end(&attachment->filter, codes);
    aj_modes_reset(&attachment->modes, codes);
    put(codes);
}

/* If the supervisor has gone, the next read tells. */
static void send_frame(const Attachment *attachment, guint16 kind, void *body, gsize length)
{
    int control = attachment->setup->control;

    while (!aj_frame_send(control, &(AjFrame){ kind, 0, length, body }, -1, 0) && errno == EAGAIN &&
           poll(&(struct pollfd){ control, POLLOUT, 0 }, 1, STALL_MS) > 0)
        continue;
}

static void send_size(const Attachment *attachment, AjControlKind kind)
{
    struct winsize size = { 0 };

    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    send_frame(attachment, kind, &size, sizeof size);
}

static gboolean make_raw(const Attachment *attachment)
{
    struct termios raw = attachment->saved;

    cfmakeraw(&raw);
    raw.c_cflag = attachment->saved.c_cflag;
    return tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

/* Each of the next three returns FALSE if the attachment is over. */
static gboolean take_keys(Attachment *attachment)
{
    char keys[AJ_CONTROL_MAX_BYTES];
    gssize length = read(STDIN_FILENO, keys, sizeof keys);
    g_autoptr(GMatchInfo) match = NULL;
    int before = (int)length;

    if (length <= 0)
        return length < 0 && (errno == EAGAIN || errno == EINTR);
    if (g_regex_match_full(attachment->detach_key, keys, length, 0, 0, &match, NULL))
        g_match_info_fetch_pos(match, 0, &before, NULL);
    if (aj_key_presses_note(&attachment->presses, keys, before, g_get_monotonic_time()))
        aj_live_note_paste_key(attachment->setup->store, attachment->setup->run);
    send_frame(attachment, AJ_CONTROL_KEYS, keys, before);
    return before == length;
}

static gboolean take_frame(Attachment *attachment, GError **error)
{
    g_auto(AjFrame) frame = { 0 };
    gboolean is_read = aj_frame_receive_packet(attachment->setup->control, &frame);

    /* If the supervisor closes with keys unread, this error comes before the last output. */
    if (!is_read && errno == ECONNRESET)
        is_read = aj_frame_receive_packet(attachment->setup->control, &frame);
    if (!is_read && errno != EPROTO) {
        attachment->has_ended = TRUE;
        return FALSE;
    }
    if (frame.kind == AJ_CONTROL_OUTPUT)
        return show(attachment, frame.body, frame.length);
    if (frame.kind != AJ_CONTROL_START_OVER)
        return aj_fail(error, "this jail belongs to another version of agentjail; start it again");
    if (attachment->has_begun)
        reset_screen(attachment);
    attachment->has_begun = TRUE;
    return TRUE;
}

static gboolean take_signal(const Attachment *attachment, int signals)
{
    struct signalfd_siginfo info;

    if (read(signals, &info, sizeof info) != sizeof info ||
        (info.ssi_signo != SIGWINCH && info.ssi_signo != SIGCONT))
        return FALSE;
    send_size(attachment, info.ssi_signo == SIGCONT ? AJ_CONTROL_REDRAW : AJ_CONTROL_RESIZE);
    return info.ssi_signo == SIGWINCH || make_raw(attachment);
}

static void update_notice(Attachment *attachment)
{
    const AjOutputFilter *filter = &attachment->filter;
    gboolean waits = attachment->setup->has_questions(attachment->setup->data);

    /* The notice must not split a code or a character of the command's. */
    if (waits == attachment->has_shown_notice || filter->state != AJ_OUTPUT_TEXT ||
        filter->in_tmux || filter->continuations > 0)
        return;
    attachment->has_shown_notice = waits;
    if (waits)
        show(attachment, question_notice, strlen(question_notice));
    else
        send_size(attachment, AJ_CONTROL_REDRAW);
}

static void relay(Attachment *attachment, int signals, GError **error)
{
    struct pollfd waits[] = { { STDIN_FILENO, POLLIN, 0 },
                              { signals, POLLIN, 0 },
                              { attachment->setup->control, POLLIN, 0 } };
    gint64 next_look = 0;

    if (attachment->setup->has_questions(attachment->setup->data))
        poll(waits, 2, READING_MS);
    send_size(attachment, AJ_CONTROL_ATTACH);

    for (;;) {
        gint64 now = g_get_monotonic_time() / 1000;

        if (now >= next_look) {
            if (attachment->has_begun)
                update_notice(attachment);
            next_look = now + LOOK_FOR_QUESTIONS_MS;
        }
        if (poll(waits, G_N_ELEMENTS(waits), (int)(next_look - now)) > 0 &&
            ((waits[1].revents != 0 && !take_signal(attachment, signals)) ||
             (waits[0].revents != 0 && !take_keys(attachment)) ||
             (waits[2].revents != 0 && !take_frame(attachment, error))))
            return;
    }
}

AjAttachEnd aj_attach(const AjAttachSetup *setup, GError **error)
{
    static const int caught[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGCONT, SIGWINCH };
    g_autoptr(GRegex) key = g_regex_new(detach_key, G_REGEX_RAW, 0, NULL);
    Attachment attachment = { setup, .detach_key = key,
                              .filter = { .accepts = note_code, .data = &attachment } };
    g_autoptr(GError) failure = NULL;
    sigset_t set;
    sigset_t before;

    sigemptyset(&set);
    for (gsize i = 0; i < G_N_ELEMENTS(caught); i++)
        sigaddset(&set, caught[i]);

    /* In the background tcdrain() stops us, so the modes that we save are not a line editor's. */
    aj_autofd int signals = signalfd(-1, &set, SFD_CLOEXEC);
    if (signals < 0 || tcdrain(STDIN_FILENO) < 0 ||
        tcgetattr(STDIN_FILENO, &attachment.saved) < 0 ||
        sigprocmask(SIG_BLOCK, &set, &before) < 0 || !make_raw(&attachment)) {
        aj_fail_errno(error, "cannot set up the terminal");
        return AJ_ATTACH_FAILED;
    }

    relay(&attachment, signals, &failure);
    reset_screen(&attachment);
    /* The cursor may be in the middle of what the command has drawn. */
    if (!attachment.has_ended)
        show(&attachment, "\r\n\033[J", strlen("\r\n\033[J"));
    /* Input that is still unread was meant for the command, and must not reach the shell. */
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &attachment.saved);
    sigprocmask(SIG_SETMASK, &before, NULL);

    if (failure == NULL)
        return attachment.has_ended ? AJ_ATTACH_COMMAND_ENDED : AJ_ATTACH_DETACHED;
    g_propagate_error(error, g_steal_pointer(&failure));
    return AJ_ATTACH_FAILED;
}

/* agentjail-prompt: one question as a desktop notification. */
#include <libnotify/notify.h>
#include <sys/socket.h>
#include <unistd.h>

#include "protocol/helper.h"
#include "protocol/message.h"
#include "protocol/question_protocol.h"

/* No action is called "default", since a click on the body must never be an answer. */
static const struct {
    const char *action;
    const char *label;
    AjChoice choice;
} buttons[][3] = { {
                       { "allow", "Allow (this run)", AJ_CHOICE_ALLOW_RUN },
                       { "always", "Always (this project)", AJ_CHOICE_ALLOW_ALWAYS },
                       { "deny", "Deny", AJ_CHOICE_DENY_RUN },
                   },
                   {
                       { "allow", "Allow (this run)", AJ_CHOICE_ALLOW_RUN },
                       { "always", "Always (all projects)", AJ_CHOICE_ALLOW_ALWAYS },
                       { "deny", "Never (all projects)", AJ_CHOICE_DENY_ALWAYS },
                   } };

enum {
    TURN_CHECK_MS = 100,
    /* The room for the body in a banner. The width is a cautious estimate. */
    GNOME_LINES = 6,
    GNOME_COLUMNS = 50,
};

static gint withdrawn;

/* Only the first reply is sent, since a server may close the notification after a button press. */
static void reply(AjPromptOutcome outcome, AjChoice choice)
{
    static gboolean replied;
    AjPromptReply message = { outcome, choice };

    if (!replied && !aj_message_send(AJ_HELPER_CHANNEL_FD, &message, sizeof message, -1, 0))
        shutdown(AJ_HELPER_CHANNEL_FD, SHUT_RDWR); /* This is a no, and ends the helper. */
    replied = TRUE;
}

static void on_button(NotifyNotification *notification, char *action, gpointer choice)
{
    (void)notification, (void)action;
    reply(AJ_PROMPT_CHOSEN, GPOINTER_TO_INT(choice));
}

static void on_closed(NotifyNotification *notification, gpointer unused)
{
    (void)notification, (void)unused;
    reply(AJ_PROMPT_CLOSED, 0);
    _exit(0);
}

/* A new server would reuse our notification's id, and libnotify matches events by id alone. */
static void on_server_gone(GDBusConnection *bus, const char *name, gpointer unused)
{
    (void)bus, (void)name;
    on_closed(NULL, unused);
}

/*
 * Waits for the supervisor to close the channel, and then allows a second to remove the
 * notification. This needs a thread, since libnotify's calls hang for as long as the server does.
 */
static gpointer await_withdrawal(gpointer unused)
{
    char nothing;

    (void)unused;
    TEMP_FAILURE_RETRY(recv(AJ_HELPER_CHANNEL_FD, &nothing, 1, 0));
    g_atomic_int_set(&withdrawn, TRUE);
    g_main_context_wakeup(NULL);
    g_usleep(G_USEC_PER_SEC);
    _exit(0);
}

/* This process looks for itself, since its supervisor may be suspended. */
static gboolean check_turn(gpointer data)
{
    const AjPromptRequest *request = data;
    g_autofree char *turn = NULL;

    if (g_file_get_contents(request->turn_path, &turn, NULL, NULL) &&
        strcmp(turn, request->turn) == 0)
        return G_SOURCE_CONTINUE;
    reply(AJ_PROMPT_REPLACED, 0);
    g_atomic_int_set(&withdrawn, TRUE);
    return G_SOURCE_REMOVE;
}

static gboolean has(GList *capabilities, const char *name)
{
    return g_list_find_custom(capabilities, name, (GCompareFunc)g_strcmp0) != NULL;
}

/* A server that claims no markup may still render some, yet would not decode an entity. */
static char *prepare_body(const char *text, GList *capabilities)
{
    return has(capabilities, "body-markup") ? g_markup_escape_text(text, -1)
                                            : g_strdelimit(g_strdup(text), "<>&", '?');
}

static gboolean is_gnome(void)
{
    g_autofree char *name = NULL;

    return notify_is_initted() && notify_get_server_info(&name, NULL, NULL, NULL) &&
           g_strcmp0(name, "gnome-shell") == 0;
}

/*
 * GNOME turns a newline into a space, but keeps Unicode's line separator. It cuts a long body off,
 * so the lines of one are joined to save room.
 */
static char *break_lines_for_gnome(const char *body)
{
    g_auto(GStrv) lines = g_regex_split_simple("\\.?\n", body, 0, 0);
    glong height = 0;

    for (char **line = lines; *line != NULL; line++)
        height += 1 + g_utf8_strlen(*line, -1) / GNOME_COLUMNS;
    return g_strjoinv(height <= GNOME_LINES ? "\u2028" : " \u00b7 ", lines);
}

static void suit_gnome(NotifyNotification *notification, const char *body, gboolean is_news)
{
    g_autofree char *lines = break_lines_for_gnome(body);

    /*
     * GNOME 46 and later close all of an application's notifications when the process that sent the
     * first one ends. So this one names no desktop entry, not even through its application's name.
     */
    g_object_set(notification, "app-name", "agentjail sandbox", "body", lines, NULL);
    /* A click on the text would otherwise close the question. */
    notify_notification_set_hint(notification, "resident", g_variant_new_boolean(!is_news));
}

static NotifyNotification *show(const AjPromptRequest *request)
{
    GList *capabilities = notify_init("agentjail") ? notify_get_server_caps() : NULL;
    g_autofree char *title = g_utf8_make_valid(request->title, -1);
    g_autofree char *text = g_utf8_make_valid(request->body, -1);
    g_autofree char *body = prepare_body(text, capabilities);
    gboolean has_buttons = !request->is_news && has(capabilities, "actions");
    NotifyNotification *notification = notify_notification_new(title, body, "agentjail");

    g_list_free_full(capabilities, g_free);
    if (is_gnome())
        suit_gnome(notification, body, request->is_news);
    else
        notify_notification_set_hint(notification, "desktop-entry",
                                     g_variant_new_string("agentjail"));
    /* A lower urgency is hidden by "do not disturb", or disappears unread. */
    notify_notification_set_urgency(notification, NOTIFY_URGENCY_CRITICAL);
    notify_notification_set_timeout(notification, request->timeout_ms);
    for (gsize i = 0, set = request->is_common != 0; has_buttons && i < G_N_ELEMENTS(*buttons); i++)
        notify_notification_add_action(notification, buttons[set][i].action, buttons[set][i].label,
                                       on_button, GINT_TO_POINTER(buttons[set][i].choice), NULL);
    g_signal_connect(notification, "closed", G_CALLBACK(on_closed), NULL);

    if (!notify_is_initted() || !notify_notification_show(notification, NULL)) {
        g_object_unref(notification);
        return NULL;
    }
    if (!has_buttons)
        reply(AJ_PROMPT_NO_BUTTONS, 0);
    return notification;
}

int main(void)
{
    AjPromptRequest request;

    aj_helper_start();
    aj_helper_receive(&request, sizeof request);
    request.title[sizeof request.title - 1] = request.body[sizeof request.body - 1] = '\0';
    request.turn_path[sizeof request.turn_path - 1] = request.turn[sizeof request.turn - 1] = '\0';
    g_thread_unref(g_thread_new("withdrawal", await_withdrawal, NULL));
    if (*request.turn_path != '\0') {
        if (!check_turn(&request))
            return 0;
        g_timeout_add(TURN_CHECK_MS, check_turn, &request);
    }

    NotifyNotification *notification = show(&request);
    if (notification == NULL) {
        reply(AJ_PROMPT_NO_SERVER, 0);
        return 0;
    }

    g_bus_watch_name(G_BUS_TYPE_SESSION, "org.freedesktop.Notifications",
                     G_BUS_NAME_WATCHER_FLAGS_NONE, NULL, on_server_gone, NULL, NULL);
    while (!g_atomic_int_get(&withdrawn))
        g_main_context_iteration(NULL, TRUE);
    notify_notification_close(notification, NULL);
    return 0;
}

#include "decide/prompt.h"

#include <glib-unix.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/error.h"
#include "common/fd.h"
#include "protocol/helper.h"
#include "protocol/message.h"

enum {
    LAST_WAIT_US = 1500000,
};

struct AjPrompt {
    GPid pid;
    int socket;
    guint watch;
    AjPromptReplied replied;
    gpointer data;
};

/* The PIDs of helpers that are still withdrawing their notification. */
static GSList *exiting;

gboolean aj_prompt_has_desktop(void)
{
    const char *address = g_getenv("DBUS_SESSION_BUS_ADDRESS");
    const char *runtime = g_getenv("XDG_RUNTIME_DIR");
    g_autofree char *bus = runtime == NULL ? NULL : g_build_filename(runtime, "bus", NULL);

    return (address != NULL && *address != '\0') || (bus != NULL && access(bus, F_OK) == 0);
}

static GStrv build_environment(void)
{
    static const char *const names[] = { "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR" };
    GStrv environment = g_new0(char *, 1);

    for (gsize i = 0; i < G_N_ELEMENTS(names); i++)
        if (g_getenv(names[i]) != NULL)
            environment = g_environ_setenv(environment, names[i], g_getenv(names[i]), TRUE);
    return environment;
}

static void reap_exited(void)
{
    for (GSList **link = &exiting; *link != NULL;) {
        if (waitpid(GPOINTER_TO_INT((*link)->data), NULL, WNOHANG) != 0)
            *link = g_slist_delete_link(*link, *link);
        else
            link = &(*link)->next;
    }
}

static gboolean on_reply(int socket, GIOCondition condition, gpointer data)
{
    AjPrompt *prompt = data;
    AjPromptReply reply;
    gboolean whole = aj_message_receive(socket, &reply, sizeof reply, NULL, MSG_DONTWAIT);

    (void)condition;
    prompt->watch = 0;
    prompt->replied(whole && reply.choice < AJ_CHOICE_COUNT ? &reply : NULL, prompt->data);
    return G_SOURCE_REMOVE;
}

AjPrompt *aj_prompt_new(const char *program, const AjPromptRequest *request,
                        AjPromptReplied replied, gpointer data, GError **error)
{
    g_auto(GStrv) environment = build_environment();
    GPid pid;
    int socket = aj_helper_spawn(program, environment, &pid, error);

    if (socket < 0)
        return NULL;
    reap_exited();
    if (!aj_helper_send(socket, request, sizeof *request, -1)) {
        aj_fail_errno(error, "cannot give " AJ_PROMPT_NAME " its question");
        aj_helper_kill(&pid);
        aj_fd_clear(&socket);
        return NULL;
    }

    AjPrompt *prompt = g_new(AjPrompt, 1);
    *prompt =
        (AjPrompt){ pid, socket, g_unix_fd_add(socket, G_IO_IN, on_reply, prompt), replied, data };
    return prompt;
}

void aj_prompt_free(AjPrompt *prompt)
{
    g_clear_handle_id(&prompt->watch, g_source_remove);
    aj_fd_clear(&prompt->socket);
    exiting = g_slist_prepend(exiting, GINT_TO_POINTER(prompt->pid));
    g_free(prompt);
}

void aj_prompt_reap_all(void)
{
    gint64 deadline = g_get_monotonic_time() + LAST_WAIT_US;

    for (reap_exited(); exiting != NULL && g_get_monotonic_time() < deadline; reap_exited())
        g_usleep(2000);
    for (; exiting != NULL; exiting = g_slist_delete_link(exiting, exiting))
        aj_helper_kill(&(GPid){ GPOINTER_TO_INT(exiting->data) });
}

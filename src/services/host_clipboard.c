#include "services/host_clipboard.h"

#include <glib-unix.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/error.h"
#include "common/fd.h"
#include "plan/host_program.h"

enum {
    MAX_MIB = 64,
    MAX_BYTES = MAX_MIB << 20,
    MAX_SECONDS = 10,
};

/* The first that has its display is used. Under Wayland, xclip works through Xwayland. */
static const struct {
    const char *variable;
    const char *program;
    const char *package;
} tools[] = {
    { "WAYLAND_DISPLAY", "wl-paste", "wl-clipboard" },
    { "DISPLAY", "xclip", "xclip" },
};

struct AjClipboardRead {
    GPid pid; /* 0 once it has been reaped */
    int process;
    int content;
    guint watch;
    AjClipboardReadDone done;
    gpointer data;
};

char *aj_host_clipboard_find(const AjFileMap *files, GError **error)
{
    const char *package = NULL;

    for (gsize i = 0; i < G_N_ELEMENTS(tools); i++) {
        const char *display = g_getenv(tools[i].variable);

        if (display == NULL || *display == '\0')
            continue;

        char *program = files != NULL ? aj_host_program_find(files, tools[i].program)
                                      : g_find_program_in_path(tools[i].program);
        if (program != NULL)
            return program;
        package = package != NULL ? package : tools[i].package;
    }
    if (package != NULL)
        g_set_error(error, G_SPAWN_ERROR, G_SPAWN_ERROR_NOENT,
                    "no program on the host reads the clipboard; install the package %s", package);
    else
        aj_fail(error, "the jail was started without a display; save the image or text as a file");
    return NULL;
}

/* The kernel enforces both limits, even if the supervisor is suspended or killed. */
static void limit_program(gpointer unused)
{
    aj_host_program_detach(unused);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGALRM, SIG_DFL);
    alarm(MAX_SECONDS);
    if (setrlimit(RLIMIT_FSIZE, &(struct rlimit){ MAX_BYTES + 1, MAX_BYTES + 1 }) < 0)
        _exit(1);
}

/* wl-paste has a child that does the copying, so the whole group is ended. */
static int reap(AjClipboardRead *read)
{
    int status = -1;

    kill(-read->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(read->pid, &status, 0));
    read->pid = 0;
    return status;
}

static gboolean on_exit_of_program(int process, GIOCondition condition, gpointer data)
{
    AjClipboardRead *read = data;
    g_autoptr(GError) error = NULL;
    int status = reap(read);

    (void)process, (void)condition;
    read->watch = 0;
    if (lseek(read->content, 0, SEEK_END) > MAX_BYTES)
        aj_fail(&error, "the clipboard holds more than %d MiB; save it as a file", MAX_MIB);
    else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        aj_fail(&error, "the clipboard gave no answer in %d seconds; copy it again", MAX_SECONDS);

    gboolean is_whole = error == NULL && status == 0 && lseek(read->content, 0, SEEK_SET) == 0;
    read->done(is_whole ? aj_fd_steal(&read->content) : -1, error, read->data);
    return G_SOURCE_REMOVE;
}

static gboolean spawn(AjClipboardRead *read, const AjFileMap *files, const char *type,
                      GError **error)
{
    g_autofree char *program = aj_host_clipboard_find(files, error);
    if (program == NULL)
        return FALSE;

    g_auto(GStrv) environment = aj_host_program_environment(files);
    const char *xclip[] = { program, "-selection", "clipboard",
                            "-o",    "-t",         type != NULL ? type : "TARGETS",
                            NULL };
    const char *wl_paste[] = { program, "-n", type != NULL ? "-t" : "-l", type, NULL };

    read->content = memfd_create("clipboard", MFD_CLOEXEC);
    if (read->content < 0)
        return aj_fail_errno(error, "cannot read the clipboard");
    if (!g_spawn_async_with_fds("/",
                                (char **)(g_str_has_suffix(program, "xclip") ? xclip : wl_paste),
                                environment, G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDERR_TO_DEV_NULL,
                                limit_program, NULL, &read->pid, -1, read->content, -1, error))
        return FALSE;
    read->process = (int)syscall(SYS_pidfd_open, read->pid, 0);
    return read->process >= 0 || aj_fail_errno(error, "cannot wait for %s", program);
}

AjClipboardRead *aj_host_clipboard_read(const AjFileMap *files, const char *type,
                                        AjClipboardReadDone done, gpointer data, GError **error)
{
    AjClipboardRead *read = g_new(AjClipboardRead, 1);

    *read = (AjClipboardRead){ .process = -1, .content = -1, .done = done, .data = data };
    if (spawn(read, files, type, error))
        read->watch = g_unix_fd_add(read->process, G_IO_IN, on_exit_of_program, read);
    else
        g_clear_pointer(&read, aj_host_clipboard_read_free);
    return read;
}

void aj_host_clipboard_read_free(AjClipboardRead *read)
{
    if (read->pid > 0)
        reap(read);
    g_clear_handle_id(&read->watch, g_source_remove);
    aj_fd_clear(&read->process);
    aj_fd_clear(&read->content);
    g_free(read);
}

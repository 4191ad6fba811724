#include "services/exec_request.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/fd.h"
#include "jail/caller.h"

enum {
    MAX_ARGUMENTS = 1024,
};

/* NULL at the end of the list, and where the caller's own pointers are bad. */
static char *read_argument(const AjExecRequest *request, guint index)
{
    guint64 address;

    if (!aj_caller_read(request->caller, request->arguments_at + index * sizeof address, &address,
                        sizeof address) ||
        address == 0)
        return NULL;
    return aj_caller_read_string(request->caller, address);
}

gboolean aj_exec_request_read(const struct seccomp_notif *notification, AjExecRequest *request)
{
    gboolean at = notification->data.nr == SYS_execveat;
    const __u64 *values = notification->data.args + at;

    *request = (AjExecRequest){
        .caller = (pid_t)notification->pid,
        .directory = at ? (int)notification->data.args[0] : AT_FDCWD,
        .arguments_at = values[1],
    };
    request->path = aj_caller_read_string(request->caller, values[0]);
    if (request->path == NULL)
        return FALSE;

    g_autofree char *opened = NULL;
    if (*request->path == '\0') {
        g_autofree char *link =
            g_strdup_printf("/proc/%d/fd/%d", request->caller, request->directory);

        opened = g_file_read_link(link, NULL);
    }
    request->name = g_path_get_basename(opened != NULL ? opened : request->path);
    return TRUE;
}

void aj_exec_request_clear(AjExecRequest *request)
{
    g_free(request->path);
    g_free(request->name);
}

GStrv aj_exec_request_arguments(const AjExecRequest *request, gboolean *is_cut_short)
{
    GPtrArray *arguments = g_ptr_array_new();
    char *argument;

    while (arguments->len < MAX_ARGUMENTS &&
           (argument = read_argument(request, arguments->len + 1)) != NULL)
        g_ptr_array_add(arguments, argument);
    *is_cut_short = arguments->len == MAX_ARGUMENTS;
    g_ptr_array_add(arguments, NULL);
    return (GStrv)g_ptr_array_free(arguments, FALSE);
}

gboolean aj_exec_request_will_miss(const AjExecRequest *request)
{
    gboolean absolute = *request->path == '/';
    g_autofree char *start_path =
        g_strdup_printf("/proc/%d/%s", request->caller, absolute ? "root" : "cwd");
    /* The lookup runs outside the jail, so a symlink must not be resolved against our own root. */
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC,
        .resolve = absolute ? RESOLVE_IN_ROOT : RESOLVE_NO_SYMLINKS,
    };

    /* From outside, paths through the jail's /proc/self cannot be resolved. */
    if ((!absolute && request->directory != AT_FDCWD) ||
        g_str_has_prefix(request->path, "/proc/") || g_str_has_prefix(request->path, "/dev/"))
        return FALSE;

    aj_autofd int start = open(start_path, O_PATH | O_CLOEXEC);
    aj_autofd int file =
        start < 0 ? -1 : syscall(SYS_openat2, start, request->path, &how, sizeof how);
    return start >= 0 && file < 0 && (errno == ENOENT || errno == ENOTDIR);
}

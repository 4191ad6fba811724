/* What a process of the jail wants to run, read from its execve() or execveat(). */
#pragma once

#include <glib.h>
#include <linux/seccomp.h>

typedef struct {
    pid_t caller;
    int directory; /* the caller's descriptor that `path` starts from */
    char *path;
    guint64 arguments_at;
    char *name; /* the last part of the path */
} AjExecRequest;

/* Sets errno on failure. */
gboolean aj_exec_request_read(const struct seccomp_notif *notification, AjExecRequest *request);
void aj_exec_request_clear(AjExecRequest *request);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjExecRequest, aj_exec_request_clear)

/* The arguments after argv[0], at most 1,024 of them. */
GStrv aj_exec_request_arguments(const AjExecRequest *request, gboolean *is_cut_short);

/* TRUE if the file surely does not exist, as in each wrong directory of a search through PATH. */
gboolean aj_exec_request_will_miss(const AjExecRequest *request);

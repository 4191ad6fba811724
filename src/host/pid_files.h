/*
 * A server will not start while the process that its pid file names is alive. In a jail that
 * process looks dead, so a second server would open the first one's data.
 */
#pragma once

#include <glib.h>

typedef struct {
    char *path;
    pid_t pid;
} AjPidFile;

/*
 * Returns the AjPidFile of each running process that works in a directory which `is_shared`, and
 * keeps that file there or beside a file that it is writing.
 */
GArray *aj_pid_files_find(gboolean (*is_shared)(const char *path, gconstpointer data),
                          gconstpointer data);

/*
 * Makes `pid` look alive in the caller's PID namespace. It needs the capabilities of that
 * namespace, and must come after Landlock, or a signal from the jail would be refused.
 */
gboolean aj_pid_reserve(pid_t pid);

/* Says that a second server could start. */
char *aj_pid_file_warning(const char *path);

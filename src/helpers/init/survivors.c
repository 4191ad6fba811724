#include "helpers/init/survivors.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/fd.h"
#include "protocol/helper.h"
#include "protocol/init_protocol.h"

enum {
    STEP_MS = 5,
    /* A process that is exiting is busy. One that stays idle for this long is not about to exit. */
    IDLE_STEPS = 20,
    MAX_STEPS = 100,
};

typedef struct {
    char names[4096]; /* each ends with a NUL */
    gsize length;
    gboolean any_busy;
} Survivors;

/* Unlike openat(), this call is never sent to the supervisor. */
static int open_in(int proc, const char *path)
{
    return syscall(SYS_openat2, proc, path, &(struct open_how){ .flags = O_RDONLY | O_CLOEXEC },
                   sizeof(struct open_how));
}

static void add_process(int proc, pid_t pid, Survivors *survivors)
{
    char path[32];
    char status[128] = "";

    /* Without a PID namespace, /proc is the host's, and only the jail's own can be signalled. */
    if (pid <= 0 || pid == getpid() || kill(pid, 0) < 0)
        return;
    snprintf(path, sizeof path, "%d/stat", pid);

    aj_autofd int fd = open_in(proc, path);
    const char *name = read(fd, status, sizeof status - 3) > 0 ? strchr(status, '(') : NULL;
    const char *end = strrchr(status, ')');

    if (name == NULL || end == NULL || end[2] == 'Z')
        return;
    survivors->any_busy |= end[2] == 'R' || end[2] == 'D';
    /* The leader of an exec is not the user's work. */
    if (strncmp(name, "(" AJ_INIT_NAME ")", end + 1 - name) != 0 &&
        survivors->length + (end - name) <= sizeof survivors->names) {
        memcpy(survivors->names + survivors->length, name + 1, end - name - 1);
        survivors->length += end - name;
    }
}

static void find_survivors(int proc, Survivors *survivors)
{
    aj_autofd int directory = open_in(proc, ".");
    struct dirent64 entries[32];

    for (gssize size; (size = getdents64(directory, entries, sizeof entries)) > 0;) {
        const struct dirent64 *entry;

        for (gssize at = 0; at < size; at += entry->d_reclen) {
            entry = (void *)((char *)entries + at);
            add_process(proc, (pid_t)strtol(entry->d_name, NULL, 10), survivors);
        }
    }
}

/* Init adopts every orphan, so without children it is alone. */
static gboolean has_children(void)
{
    pid_t pid;

    while ((pid = waitpid(-1, NULL, WNOHANG | __WALL)) > 0)
        continue;
    return pid == 0;
}

void aj_survivors_report(int proc)
{
    for (int step = 1, idle = 0; has_children(); step++) {
        Survivors survivors = { 0 };

        poll(NULL, 0, STEP_MS);
        find_survivors(proc, &survivors);
        idle = survivors.any_busy ? 0 : idle + 1;
        if (idle == IDLE_STEPS || step == MAX_STEPS) {
            aj_frame_send(AJ_HELPER_CHANNEL_FD,
                          &(AjFrame){ AJ_INIT_SURVIVORS, 0, survivors.length, survivors.names }, -1,
                          0);
            return;
        }
    }
}

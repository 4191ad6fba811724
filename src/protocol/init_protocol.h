/*
 * The frames between the supervisor and a jail's first process, on a stream socket. That process
 * builds the walls, and then executes agentjail-init. A client of `agentjail exec` uses the same
 * frames with the leader of its session. Numbers in a body have 32 bits.
 */
#pragma once

#include "protocol/frame.h"

enum {
    /* The time between SIGTERM and SIGKILL when a run is ended. */
    AJ_GRACE_MS = 3000,
    /* The id of the one command that init, or a leader, runs. */
    AJ_MAIN_COMMAND = 1,
};

/* Descriptors through which the supervisor reaches into a running jail. */
typedef enum {
    AJ_HANDLE_ROOT,
    AJ_HANDLE_PROC,
    AJ_HANDLE_STAGING, /* the directory that holds the source of each mask */
    AJ_HANDLE_MEMORY,  /* the tmpfs of everything that is kept in memory */
    AJ_HANDLE_MOUNT_NAMESPACE,
    AJ_HANDLE_NETWORK_NAMESPACE,
    AJ_HANDLE_ROOT_FILES, /* the root's own files, on a mount that is writable */
    AJ_HANDLE_COUNT,
} AjHandle;

typedef enum {
    /* From the jail until it is ready, each with a descriptor. None passes after that. */
    AJ_INIT_NAMESPACE_SOCKET = 16, /* only for the eBPF gate, and then the first frame */
    AJ_INIT_DNS_SOCKET = 17,
    AJ_INIT_RELAY_LISTENER = 18,
    AJ_INIT_WANTS_CGROUP = 19, /* a pipe, to be closed once the sender is in the jail's cgroup */
    AJ_INIT_PRIVATE_DIRECTORY = 20,
    AJ_INIT_HANDLE = 21,  /* the id is an AjHandle */
    AJ_INIT_SERVICE = 22, /* the id is an AjServiceKind */
    AJ_INIT_TERMINAL = 23,
    AJ_INIT_SECCOMP_LISTENER = 24,
    AJ_INIT_COVERED_PROGRAM = 25, /* the id is its place in the plan's list */
    AJ_INIT_PROGRAMS_DIRECTORY = 26,
    AJ_INIT_DAEMON_SOCKET = 27, /* the id is its place in the `daemon-sockets` setting */

    /* From the jail. The id is that of a command, or 0 for the jail as a whole. */
    AJ_INIT_WALLS_BUILT = 32, /* the last frame before agentjail-init is executed */
    AJ_INIT_READY = 33,       /* the reply to CONFINE */
    AJ_INIT_STARTED = 34,     /* the pid, as the jail sees it */
    AJ_INIT_STOPPED = 35,     /* the signal; whether the command wants the terminal */
    AJ_INIT_EXITED = 36,      /* the wait status; the errno of a failed exec, or 0 */
    AJ_INIT_FAILED = 37,      /* a message for the user */
    /* Before the main command's EXITED: the names of what still runs, each ending in NUL. */
    AJ_INIT_SURVIVORS = 39,
    AJ_INIT_ENDING = 40, /* from a leader: the whole jail has had its SIGTERM */

    /* First, to a jail with its own pids. The id is a pid, or 0 at the end; its pid file's path. */
    AJ_INIT_RESERVE_PID = 47,

    /*
     * To init, which takes no other order before CONFINE. Its body: whether the second seccomp
     * filter has a listener; the size of the first in bytes; the two filters.
     */
    AJ_INIT_CONFINE = 48,
    /* Milliseconds until init ends the jail by itself: the low half; the high half. */
    AJ_INIT_SET_DEADLINE = 49,
    /*
     * Whether the command starts in the foreground of the jail's terminal; the number of arguments;
     * then strings that each end in NUL: the directory (empty for init's own), the program, the
     * arguments, and the environment. Init exits, and so ends the jail, when the command has ended.
     */
    AJ_INIT_SPAWN = 50,
    AJ_INIT_SIGNAL = 51, /* the signal; an AjSignalTarget */
    AJ_INIT_FREEZE = 52, /* stops every process */
    AJ_INIT_RESUME = 53, /* undoes FREEZE, and continues the job; whether in the foreground */
    /*
     * In place of the main command's SPAWN. Init reports itself as STARTED. After a SIGTERM to all,
     * it reports EXITED with status 0 once no process is left.
     */
    AJ_INIT_IDLE = 54,
    AJ_INIT_SESSION = 55, /* with a socket, on which a new leader then takes orders */

    /*
     * Only to a leader, for which "every process" means its session. If the socket closes before
     * LEAVE, or the deadline passes, it kills that session.
     */
    AJ_INIT_STREAM = 56,  /* with a descriptor, whose number for the command is the id */
    AJ_INIT_INHERIT = 57, /* a bit for each ignored signal; the umask */
    AJ_INIT_DISCARD = 58, /* with a pipe or a terminal's master, which it reads after LEAVE */
    AJ_INIT_LEAVE = 59,
} AjInitKind;

typedef enum {
    AJ_SIGNAL_COMMAND,
    AJ_SIGNAL_JOB, /* the command's process group */
    AJ_SIGNAL_ALL,
} AjSignalTarget;

static inline void aj_init_send_failure(int control, guint32 id, const GError *error)
{
    /* If this fails too, the supervisor sees the socket close. */
    aj_frame_send(control, AJ_TEXT_FRAME(AJ_INIT_FAILED, id, error->message), -1, 0);
}

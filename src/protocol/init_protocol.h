/* What the supervisor and the jail's init say to each other. */
#pragma once

#include <glib.h>

enum {
    /* From SIGTERM to SIGKILL, at the time limit. */
    AJ_GRACE_MS = 3000,
};

/* The supervisor's hold on a running jail. */
typedef enum {
    AJ_HANDLE_ROOT,
    AJ_HANDLE_PROC,
    AJ_HANDLE_STAGING, /* has the source of each mask, by the number of its mount */
    AJ_HANDLE_MEMORY,  /* the file system of what lives in memory */
    AJ_HANDLE_MOUNT_NAMESPACE,
    AJ_HANDLE_NETWORK_NAMESPACE,
    AJ_HANDLE_COUNT,
} AjHandle;

typedef enum {
    /* From init while it builds the walls, each with a descriptor. */
    AJ_INIT_NAMESPACE_SOCKET, /* only for the eBPF gate, and then first */
    AJ_INIT_DNS_SOCKET,
    AJ_INIT_RELAY_LISTENER,
    AJ_INIT_LOCALHOST_LISTENER,
    AJ_INIT_PRIVATE_STORE,
    AJ_INIT_HANDLE, /* `value` is an AjHandle */
    AJ_INIT_BROWSER_LISTENER,
    AJ_INIT_SSH_AGENT_LISTENER,
    AJ_INIT_TERMINAL,
    AJ_INIT_SECCOMP_LISTENER,
    /* Then one of these two. */
    AJ_INIT_READY,
    AJ_INIT_FAILED, /* `text` says why */
    /* From init afterwards. */
    AJ_INIT_EXEC_FAILED,    /* `value` is the errno */
    AJ_INIT_STOPPED,        /* `value` is the signal */
    AJ_INIT_WANTS_TERMINAL, /* the same, for touching the terminal from its background */
    AJ_INIT_EXITED,         /* `value` is the wait status */

    /* To init. */
    AJ_INIT_GATE,  /* after the namespace's socket; `value`: whether the eBPF gate is in place */
    AJ_INIT_START, /* `value`: whether the command is in the foreground of the jail's terminal */
    AJ_INIT_SIGNAL_COMMAND,
    AJ_INIT_SIGNAL_JOB,
    AJ_INIT_SIGNAL_ALL,
    AJ_INIT_FREEZE,
    AJ_INIT_RESUME, /* thaws, and continues the command's job; `value` as at the start */
} AjInitKind;

typedef struct {
    AjInitKind kind;
    int value;
    char text[1024];
} AjInitMessage;

gboolean aj_init_send(int control, AjInitKind kind, int value, int fd);
void aj_init_send_failure(int control, const GError *error);

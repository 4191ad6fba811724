/* The one command of init, or of a session's leader: starting, signalling and suspending it. */
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "common/freezer.h"
#include "protocol/frame.h"

/* What a command gets in place of init's own settings. */
typedef struct {
    sigset_t signal_mask;
    struct sigaction child_action;
    struct rlimit descriptor_limit;
} AjInherited;

typedef struct {
    int proc;
    gboolean shares_pids; /* the jail has no PID namespace */
    AjInherited inherited;
    pid_t session; /* in a leader, its pid: "all" then means that session and not the jail */
    int terminal;  /* -1 if there is none */

    gboolean has_started;
    gboolean has_ended;
    gboolean is_idle;         /* the jail has no main command */
    gboolean ends_when_empty; /* it is idle, and is being stopped */
    pid_t pid;                /* 0 unless it runs */
    pid_t sentinel;           /* 0 if there is none */
    pid_t displaced_job;      /* the process group that had the terminal before we took it */
    gboolean stop_reported;
    /* Shared with the child, which has closed the socket by the time that its exec can fail. */
    int *exec_failure;
    AjFrozen frozen;
} AjCommand;

/* Whether the order is a SPAWN, IDLE, SIGNAL, FREEZE or RESUME that can be given now. */
gboolean aj_command_takes(const AjCommand *command, const AjFrame *order);
gboolean aj_command_obey(AjCommand *command, const AjFrame *order, GError **error);

/* Sets the error from errno, and returns FALSE. */
gboolean aj_command_fail_to_fork(GError **error);

/* Takes what waitpid() has said of any child, and reports if the command has stopped or ended. */
void aj_command_note_child(AjCommand *command, pid_t pid, int status);

/* No child is left. */
void aj_command_note_empty(AjCommand *command);

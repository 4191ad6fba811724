/* The commands that init has started: spawning, signalling, suspending and reaping them. */
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "common/freezer.h"
#include "protocol/frame.h"

typedef struct AjCommand AjCommand;

typedef struct {
    AjCommand *running; /* a linked list */
    gboolean any_started;
    gboolean main_has_ended;
    gboolean is_idle;         /* the jail has no main command */
    gboolean ends_when_empty; /* it is idle, and is being stopped */
    int proc;
    int terminal;        /* -1 if the jail has none */
    pid_t displaced_job; /* the process group that had the terminal before init took it */
    AjFrozen frozen;

    /* As init inherited them. Each command gets them back. */
    sigset_t signal_mask;
    struct sigaction child_action;
    struct rlimit descriptor_limit;
} AjCommands;

/* Carries out SPAWN, IDLE, SIGNAL, FREEZE or RESUME. Returns FALSE for any other kind. */
gboolean aj_commands_obey(AjCommands *commands, const AjFrame *order);

/* Reaps every child that has ended, and reports the commands that have stopped or ended. */
void aj_commands_reap(AjCommands *commands);

/*
 * `agentjail exec`. The client sends AJ_CONTROL_EXEC, and gets a stream socket. The supervisor has
 * written the frames below to it, and gives the other end to init. All later frames are those of
 * init_protocol.h, between the client and its session's leader.
 */
#pragma once

typedef enum {
    AJ_EXEC_TERMINAL = 64, /* only if it was asked for; with the master of a new terminal */
    AJ_EXEC_SETTINGS = 65, /* with a file that holds AJ_EXEC_SETTINGS_TYPE */
} AjExecKind;

/*
 * The jail's environment; the variables that follow the caller's terminal; the variables that are
 * secrets; the directory to start in, or nothing for init's own; the directory of the prompt's
 * scripts; the prompt's mark; whether there are command rules.
 */
#define AJ_EXEC_SETTINGS_TYPE "(aayaayaayayayayb)"
#define AJ_EXEC_SETTINGS_FORMAT "(^aay^aay^aay^ay^ay^ayb)"

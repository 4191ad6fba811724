/* The frames on a run's control socket. The supervisor replies to each request. */
#pragma once

#include "protocol/frame.h"

typedef enum {
    AJ_CONTROL_REPLY = 16,  /* the body is empty, or says what went wrong */
    AJ_CONTROL_ANSWER = 17, /* the body is an AjChoice in 32 bits, and then the question's id */
    AJ_CONTROL_ANSWER_FROM_WATCH = 18,
    AJ_CONTROL_STOP = 19,     /* every connection closes when the run is over */
    AJ_CONTROL_WATCHING = 20, /* an `agentjail watch` has started */

    /* The body has a section, a subject and a value for each rule. Each text ends in NUL. */
    AJ_CONTROL_GRANT = 32,
    /* One rule. A kept one is followed by its repository and project, and others ignore it. */
    AJ_CONTROL_REVOKE = 33,
    /* Replies to these two: any number of notes for the user, and then REPLY or REFUSED. */
    AJ_CONTROL_NOTE = 34,
    AJ_CONTROL_REFUSED = 35, /* the id is the error's code, and the body its message */

    /* The id says whether a terminal is wanted. The body: the program's name, NUL, a directory. */
    AJ_CONTROL_EXEC = 40,
    AJ_CONTROL_EXEC_SESSION = 41, /* its reply, with a socket, or else with an errno as its id */

    /* To a started jail. The body of the first three is the client's struct winsize. */
    AJ_CONTROL_ATTACH = 56, /* the connection closes when the command has ended */
    AJ_CONTROL_RESIZE = 57,
    AJ_CONTROL_REDRAW = 58,
    AJ_CONTROL_KEYS = 59,
    /* From it. START_OVER comes first, and again whenever the client has missed some output. */
    AJ_CONTROL_START_OVER = 60,
    AJ_CONTROL_OUTPUT = 61, /* not filtered yet */

    /* From a jail that has shown a question for others too. The bodies are as for an answer. */
    AJ_CONTROL_ANSWER_FROM_DESKTOP = 80,
    AJ_CONTROL_DISMISSED = 81,
} AjControlKind;

enum {
    AJ_CONTROL_MAX_BYTES = 4000, /* of keys or output, in one frame */
};

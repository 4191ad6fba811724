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
} AjControlKind;

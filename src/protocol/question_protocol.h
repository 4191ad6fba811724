/* How an answer reaches the supervisor: from agentjail-prompt, or over the control socket. */
#pragma once

#include <glib.h>

typedef enum {
    AJ_CHOICE_DENY_ONCE, /* only what is waiting now */
    AJ_CHOICE_DENY_RUN,
    AJ_CHOICE_DENY_ALWAYS,
    AJ_CHOICE_ALLOW_ONCE,
    AJ_CHOICE_ALLOW_RUN,
    AJ_CHOICE_ALLOW_ALWAYS,
    AJ_CHOICE_COUNT,
} AjChoice;

/* Plain text, in which all that came from the jail has been escaped. */
typedef struct {
    gint32 timeout_ms; /* 0 for none */
    char title[512];
    char body[2048];
} AjPromptRequest;

typedef enum {
    AJ_PROMPT_CHOSEN,
    AJ_PROMPT_CLOSED,     /* with no answer */
    AJ_PROMPT_NO_BUTTONS, /* it was shown, and the answer must come from elsewhere */
    AJ_PROMPT_NO_SERVER,
} AjPromptOutcome;

typedef struct {
    guint32 outcome;
    guint32 choice;
} AjPromptReply;

typedef enum {
    AJ_CONTROL_ANSWER,
    AJ_CONTROL_ANSWER_FROM_WATCH,
    AJ_CONTROL_WATCHING, /* A watcher has come. It gets no reply. */
    AJ_CONTROL_STOP,     /* It gets no reply: the socket closes when the run is over. */
} AjControlKind;

/* A request and its reply alike. In the reply, `text` is empty or says what went wrong. */
typedef struct {
    guint32 kind;
    guint32 choice;
    char text[1024]; /* the question's id */
} AjControlMessage;

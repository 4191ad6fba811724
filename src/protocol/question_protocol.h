/* How an answer reaches the supervisor: from agentjail-prompt, or over the control socket. */
#pragma once

#include <glib.h>

typedef enum {
    AJ_CHOICE_DENY_ONCE, /* only the actions that are waiting now */
    AJ_CHOICE_DENY_RUN,
    AJ_CHOICE_DENY_ALWAYS,
    AJ_CHOICE_ALLOW_ONCE,
    AJ_CHOICE_ALLOW_RUN,
    AJ_CHOICE_ALLOW_ALWAYS,
    AJ_CHOICE_COUNT,
} AjChoice;

/* Plain text. Everything in it that came from the jail has been escaped. */
typedef struct {
    gint32 timeout_ms; /* 0 for none */
    guint32 is_news;   /* it asks nothing */
    guint32 is_common; /* an answer is kept for all projects */
    char title[512];
    char body[4096];
    /* Unless the path is empty, the notification is shown only while that file holds `turn`. */
    char turn_path[4096];
    char turn[64];
} AjPromptRequest;

typedef enum {
    AJ_PROMPT_CHOSEN,
    AJ_PROMPT_CLOSED,     /* the user closed it without an answer */
    AJ_PROMPT_NO_BUTTONS, /* it was shown, but the answer must come from a command */
    AJ_PROMPT_NO_SERVER,
    AJ_PROMPT_REPLACED, /* another jail that asks the same has taken the turn */
} AjPromptOutcome;

typedef struct {
    guint32 outcome;
    guint32 choice;
} AjPromptReply;

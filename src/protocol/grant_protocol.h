/* What agentjail in a jail asks of its supervisor, for `request`, `why` and `explain`. */
#pragma once

#include <glib.h>
#include <limits.h>

#define AJ_GRANT_SOCKET "/.agentjail-requests"

typedef enum {
    AJ_ASK_FOR_GRANT,  /* the replies are those of AJ_CONTROL_GRANT */
    AJ_ASK_FOR_POLICY, /* the reply is one byte, with a file that holds the policy */
} AjGrantMessageKind;

typedef struct {
    guint32 kind;
    guint32 section;
    char subject[PATH_MAX]; /* a path is absolute, and is no glob */
    char value[256];
    char reason[1024];
} AjGrantMessage;

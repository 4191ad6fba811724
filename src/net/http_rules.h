/* The verdict on one HTTP request: judged, asked about and logged. */
#pragma once

#include "net/egress.h"

/* `refusal` is NULL for a yes, and else names the rule. */
typedef void (*AjHttpVerdict)(const char *refusal, guint32 id, gpointer data);

typedef struct {
    const AjConnection *passage;
    const char *method;
    const char *path;
    guint32 id;
} AjHttpRequest;

/* `done` comes exactly once, perhaps before this returns. */
void aj_http_rules_judge(const AjEgress *egress, const AjHttpRequest *request, AjHttpVerdict done,
                         gpointer data);

/*
 * A question on the desktop. Of the jails that ask the same, one shows it for all, and passes the
 * reply on. Another takes over if that one ends or is suspended.
 */
#pragma once

#include "decide/prompt.h"
#include "decide/question_text.h"

typedef struct AjNotification AjNotification;

typedef struct {
    const AjQuestionText *text; /* must outlive the notification */
    const char *program;
    AjSummary *summary;
    int timeout_ms;
    AjPromptReplied replied; /* may free the notification */
    gpointer data;
} AjNotificationSetup;

/* Returns NULL, with a warning in the summary, if it cannot be shown. */
AjNotification *aj_notification_new(const AjNotificationSetup *setup);
void aj_notification_free(AjNotification *notification);

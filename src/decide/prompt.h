/* One desktop notification, shown by an agentjail-prompt. */
#pragma once

#include "protocol/question_protocol.h"

typedef struct AjPrompt AjPrompt;

/* Called at most once, and may free the prompt. `reply` is NULL if the helper crashed. */
typedef void (*AjPromptReplied)(const AjPromptReply *reply, gpointer data);

/* Whether there is a session bus to try. */
gboolean aj_prompt_has_desktop(void);

AjPrompt *aj_prompt_new(const char *program, const AjPromptRequest *request,
                        AjPromptReplied replied, gpointer data, GError **error);

/* Withdraws the notification, without waiting. */
void aj_prompt_free(AjPrompt *prompt);

/* Waits for the helpers of all freed prompts, each of which ends within a second. */
void aj_prompt_reap_all(void);

/* Finds an agent's conversations, among the user's files or the jail's, and reads what they are. */
#pragma once

#include "policy/resume_options.h"
#include "secrets/table.h"

typedef struct {
    char *name; /* relative to the directory that was searched */
    gint64 changed;
    char *id; /* NULL if the profile names no member for it */
} AjConversation;

/*
 * Returns the project's newest conversation that `resume` asks for, and that changed at `since` or
 * later, or NULL. `directory` may be -1. It gives up once it has read `budget` bytes.
 */
AjConversation *aj_conversation_find(const AjPolicy *policy, int directory, const char *glob,
                                     const AjResumeOptions *resume, gint64 since, gint64 budget);
void aj_conversation_free(AjConversation *conversation);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjConversation, aj_conversation_free)

/* Returns a conversation's text, with placeholders for the secrets that the agent saw in it. */
GString *aj_conversation_read(int directory, const char *name, const AjSecretTable *known,
                              GError **error);

/* `resume-options`: the arguments by which a profile's command goes on with a conversation. */
#pragma once

#include "policy/policy.h"

/* The strings are borrowed from the arguments. */
typedef struct {
    const char *option;        /* the word that asks to resume; NULL if none does */
    const char *id;            /* NULL for the latest conversation, and for a choice from a list */
    const char *id_option;     /* the word of the kind ID, or NULL */
    const char *latest_option; /* the word of the kind LATEST, or NULL */
    gboolean wants_latest;
    gboolean is_unattended;
} AjResumeOptions;

gboolean aj_resume_options_check(const AjRule *setting, GError **error);

AjResumeOptions aj_resume_options_read(const AjPolicy *policy, char **arguments);

/* Turns words such as "resume --last" into "resume ID". Returns NULL if there are none. */
GStrv aj_resume_options_name_latest(const AjResumeOptions *resume, char **command, const char *id);

/* Returns the first option, which is the one to tell the user of, or NULL. */
char *aj_resume_options_first(const AjPolicy *policy);

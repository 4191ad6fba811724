/* Masks the secret files that the user creates or fills during a run. The jail's own stay as they
 * are. */
#pragma once

#include "guard/masks.h"
#include "guard/redacted.h"
#include "secrets/table.h"

typedef struct AjNewSecrets AjNewSecrets;

typedef struct {
    AjDecider *decider;
    const int *handles;
    const AjSecretTable *table;
    AjMasks *masks;
    AjRedacted *redacted;
    AjDirectoryWatch *watch;
    AjUserEdits *edits;  /* NULL if the jail cannot write the project */
    AjReportFunc report; /* `tell` gets each path that has been masked */
} AjNewSecretsParts;

/* Returns NULL if no rule could mask a new file. */
AjNewSecrets *aj_new_secrets_new(const AjNewSecretsParts *parts);

/* It owns its masks' AjMount, so free it after `masks` and `redacted`. */
void aj_new_secrets_free(AjNewSecrets *secrets);

/* Looks at a file that has been found, created or written. */
void aj_new_secrets_note(AjNewSecrets *secrets, const char *directory, const char *name);

/* Watches a tree in the checkout around the project, where the search does not go. */
void aj_new_secrets_watch(AjNewSecrets *secrets, const char *directory);

/* Adds to `wanted` the AjMount of each mask that a later plan neither has nor lifts. */
void aj_new_secrets_follow(AjNewSecrets *secrets, GPtrArray *wanted);

/* Call this once the jail is gone. */
void aj_new_secrets_stop(AjNewSecrets *secrets);

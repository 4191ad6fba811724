/* Carries the jail's edit of a redacted file over to the real one, if that touches no secret. */
#pragma once

#include "secrets/table.h"

typedef struct {
    const AjPolicy *policy;
    const AjSecretTable *secrets; /* the whole run's */
    const char *path;
    const GString *real;
    const GString *base; /* how the jail saw `real` */
    const GString *edited;
} AjWriteBack;

/* Returns the new real text. An error's message says why not, and can follow "since". */
GString *aj_write_back(const AjWriteBack *edit, GError **error);

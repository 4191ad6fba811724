/* Tells code from data and logs among the files that an agent's settings name. */
#pragma once

#include "plan/resolve.h"

typedef enum {
    AJ_USE_PROGRAM,
    AJ_USE_CODE,
    AJ_USE_VARIABLES,
    AJ_USE_MANIFEST,
    AJ_USE_PROSE,
    AJ_USE_DATA,
    AJ_USE_RECORD, /* what a program has collected, from any project */
    AJ_USE_UNKNOWN,
} AjFileUse;

typedef struct {
    AjFileUse use;
    const char *format; /* for the redactor */
    const char *names;
} AjFileKind;

/* Goes by the name, or else by the first line. It never returns NULL. */
const AjFileKind *aj_file_kind_find(const AjResolved *place);

/* Whether a file's name is that of source code. */
gboolean aj_is_named_as_code(const char *name);

gboolean aj_is_named_as_log(const char *path);

gboolean aj_is_named_as_secret(const char *path, const AjFileKind *kind);

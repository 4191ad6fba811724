/* The system calls that name files, and what each asks of them. */
#pragma once

#include <glib.h>

typedef enum {
    AJ_USE_NONE,
    AJ_USE_GLANCE,
    AJ_USE_READ,
    AJ_USE_RUN,
    AJ_USE_ENSURE, /* it is read, or made where it is missing */
    AJ_USE_WRITE,  /* the file, which must be there */
    AJ_USE_CREATE, /* the file, or else its directory */
    AJ_USE_ADD,    /* a new name in its directory */
    AJ_USE_REMOVE, /* an old one */
    AJ_USE_OPEN,   /* as the argument after the path says */
} AjFileUse;

typedef struct {
    const char *name;
    gboolean is_at; /* a directory's descriptor stands before each path */
    int path;       /* the number of the argument */
    AjFileUse use;
    int other_path;
    AjFileUse other_use;
    int empty_flag; /* the argument with AT_EMPTY_PATH, which makes it fstat(); else 0 */
} AjFileCall;

/* It ends with a NULL name. */
extern const AjFileCall aj_file_calls[];

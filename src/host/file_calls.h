/* The system calls that take paths, and the access that each needs. `learn` traces them. */
#pragma once

#include <glib.h>

typedef enum {
    AJ_USE_NONE,
    AJ_USE_STAT, /* reads only its metadata */
    AJ_USE_READ,
    AJ_USE_RUN,
    AJ_USE_ENSURE, /* reads the file, or creates it if it is missing */
    AJ_USE_WRITE,  /* changes a file that exists */
    AJ_USE_CREATE, /* writes the file, or creates it */
    AJ_USE_ADD,    /* adds a name to a directory */
    AJ_USE_REMOVE, /* removes a name from a directory */
    AJ_USE_OPEN,   /* depends on the flags, which follow the path */
} AjFileUse;

typedef struct {
    const char *name;
    gboolean is_at; /* a directory descriptor precedes each path */
    int path;       /* the index of the argument */
    AjFileUse use;
    int other_path;
    AjFileUse other_use;
    int empty_flag; /* the argument whose AT_EMPTY_PATH makes it an fstat(), or 0 */
} AjFileCall;

/* The last row has a NULL name. */
extern const AjFileCall aj_file_calls[];

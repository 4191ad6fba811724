/* Finds out whether a jail got hold of a file while that had no mask. */
#pragma once

#include <glib.h>
#include <sys/stat.h>

typedef struct {
    const char *path;
    struct statx status;   /* as the jail saw the file */
    gboolean is_unchecked; /* the path could not be checked, so `status` is empty */
    gboolean may_be_read;  /* the file has no secret, so only a writer counts */
} AjExposedFile;

/* TRUE if it is certain that no process, in the jail or outside, has it open for writing. */
gboolean aj_holders_lack_writer(const AjExposedFile *file);

/* Whether a process in `proc` has it open or mapped. They must be stopped. TRUE on an error. */
gboolean aj_holders_include_jail(int proc, const AjExposedFile *file);

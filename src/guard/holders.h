/* Finds out whether a jail got hold of a file while that had no mask. */
#pragma once

#include <glib.h>
#include <sys/stat.h>

typedef struct {
    const char *path;
    struct statx status;   /* as the jail saw the file */
    gboolean is_unchecked; /* the path could not be checked, so `status` is empty */
    gboolean ignores_readers;
} AjExposedFile;

/*
 * Returns a descriptor with a read lease, which makes every new writer wait until it is closed.
 * Returns -1 if a process, in the jail or outside, may have the file open for writing already.
 */
int aj_holders_keep_writers_out(const char *path);

/* Whether a process in `proc` has it open or mapped. TRUE on an error. */
gboolean aj_holders_include_jail(int proc, const AjExposedFile *file);

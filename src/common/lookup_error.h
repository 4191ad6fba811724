/*
 * Many rules depend on whether a file exists. A transient error, such as EIO, says neither yes nor
 * no, and taking it for "no" could leave out a mask. Lookups therefore note such errors here, and
 * whoever relies on the lookups checks for one afterwards.
 */
#pragma once

#include <glib.h>
#include <limits.h>

typedef struct {
    int number; /* the errno of the first transient error, or 0 */
    char path[PATH_MAX];
} AjLookupError;

/*
 * Sends later notes and checks to `record`, which starts zeroed. Returns the previous record, which
 * the caller must restore. The first record belongs to the start of the process.
 */
AjLookupError *aj_lookup_error_use(AjLookupError *record);

/* Call it after a lookup of `path` has failed. It reads errno, and does not change it. */
void aj_lookup_error_note(const char *path);

/* Fails if the current record holds an error. */
gboolean aj_lookup_error_check(GError **error);

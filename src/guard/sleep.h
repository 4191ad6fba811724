/*
 * The kernel does not say who wrote a file. But if no thread of the jail has run since some moment,
 * then the jail did not make the changes after it.
 */
#pragma once

#include <glib.h>
#include <sys/types.h>

/*
 * Returns how often and how long each thread beneath `init` has run, or NULL if one is awake or the
 * kernel does not tell. If two results are equal, nothing ran between the two calls.
 */
GString *aj_sleep_sample(pid_t init);

/*
 * Returns at least how many bytes the jail's processes have written, to anything, or -1 if one
 * ended meanwhile. Those of an orphan that has ended are no longer counted.
 */
gint64 aj_count_bytes_written(int proc);

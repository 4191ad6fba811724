#pragma once

#include <glib.h>

/* The body of a patch between the two contents of AJ_DIFF_SIDES_TYPE. NULL if libgit2 fails. */
GVariant *aj_hunks_make(GVariant *sides, gboolean as_binary);

#pragma once

#include <glib.h>

/* The body of a patch between two contents, as diff_protocol.h has them. NULL if libgit2 fails. */
GVariant *aj_hunks_make(GVariant *sides, gboolean as_binary);

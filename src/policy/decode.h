/* Splitting a text file into lines. */
#pragma once

#include <glib.h>

/* Takes UTF-8, or UTF-16 with a byte-order mark, and any line ending. UTF-8 is not validated. */
GStrv aj_decode_lines(const char *bytes, gsize length, GError **error);

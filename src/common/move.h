/* Moving files between real paths, without following links. Failure is reported through errno. */
#pragma once

#include <glib.h>

/* Never overwrites. Across file systems, the original is removed once the copy is complete. */
gboolean aj_move(const char *from, const char *to);

/* An O_PATH descriptor of a directory, made with the usual modes where it is missing. */
int aj_make_directories(const char *path);

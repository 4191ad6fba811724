/* Moving files between real paths, without following links. Failure is reported through errno. */
#pragma once

#include <glib.h>

/* Never overwrites. Across file systems, the original is removed once the copy is complete. */
gboolean aj_move(const char *from, const char *to);

/* Like mkdir -p. Returns an O_PATH descriptor of the directory. */
int aj_make_directories(const char *path);

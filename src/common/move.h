/* Moving files between real paths, without following links. Failure is reported through errno. */
#pragma once

#include "common/tree.h"

/* Never overwrites. Across file systems, the original is removed once the copy is complete. */
gboolean aj_move(const char *from, const char *to);

/* Copies an entry, and all beneath it, to another directory. `fill` gets each file's descriptor. */
gboolean aj_copy_tree(int from, const char *name, int to, AjTreeFill fill);

/* Like mkdir -p. Returns an O_PATH descriptor of the directory. */
int aj_make_directories(const char *path);

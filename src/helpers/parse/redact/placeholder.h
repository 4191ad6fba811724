#pragma once

#include <glib.h>

/*
 * Makes a placeholder from `seed`. Of the value it has only the shape: a well-known prefix, the
 * length, the alphabet, and a JWT's header and payload. No format needs to escape it.
 */
char *aj_make_placeholder(const char *seed, const char *value, gboolean is_number);

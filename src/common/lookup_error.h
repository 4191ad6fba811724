/*
 * Much of a plan rests on whether a file is there. A failure that may pass, such as EIO, answers
 * neither way: taken for "no", it would leave a mask out. It is noted here, and stops the start.
 */
#pragma once

#include <glib.h>

/* After a call on `path` has failed. It leaves errno alone. */
void aj_lookup_error_note(const char *path);

/* Fails if any has been noted in this process. */
gboolean aj_lookup_error_check(GError **error);

/* Standard input, output and error, the only descriptors that a jail inherits. */
#pragma once

#include "common/landlock.h"

/* Refuses a stream that would be a way around a wall. */
gboolean aj_streams_check(GError **error);

/* Lets paths such as /dev/stdout be opened, with no more rights than the stream itself has. */
gboolean aj_streams_allow_reopening(AjLandlock *landlock, const gboolean is_terminal[3],
                                    GError **error);

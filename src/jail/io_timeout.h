/* Keeps a descriptor that is shared with the jail from blocking the supervisor. */
#pragma once

#include <glib.h>

/*
 * The jail can change the flags of any descriptor that we share with it, and so make our connect()
 * or write() block, or our close() linger. While `armed`, a timer interrupts every such wait.
 */
gboolean aj_io_timeout(gboolean armed);

#pragma once

#include <glib.h>

/*
 * The jail shares each descriptor that we take from it or that it sends us, and can make our
 * connect() or write() block and our close() linger. While this is armed, a timer breaks every
 * wait.
 */
gboolean aj_io_timeout(gboolean armed);

#pragma once

#include <glib.h>

/* Before any thread starts and any byte of the jail's is read. */
gboolean aj_broker_confine(GError **error);

/* Parsing times, sizes and counts. Each error shows a valid example. */
#pragma once

#include <glib.h>

typedef gboolean (*AjQuantityParser)(const char *text, gint64 *number, GError **error);

/* "90", "90s", "1.5 hours", "1h30m". */
gboolean aj_duration_parse(const char *text, gint64 *milliseconds, GError **error);

/* "8G", "8 GiB" and "8gb" are all the same. "75%" is of the machine's memory. */
gboolean aj_size_parse(const char *text, gint64 *bytes, GError **error);

gboolean aj_cpus_parse(const char *text, gint64 *thousandths, GError **error);
gboolean aj_tasks_parse(const char *text, gint64 *count, GError **error);

/* Copies from one non-blocking descriptor to another on the main loop, with back-pressure. */
#pragma once

#include <glib.h>

typedef struct AjPump AjPump;

/* An optional filter. It sets `length`, and returns bytes that must last until its next call. */
typedef const char *(*AjPumpFilter)(char *block, gsize *length, gpointer data);

/*
 * `ended` is called when either side hangs up, and may free the pump. `to` may also be a blocking
 * socket or pipe, or a file.
 */
AjPump *aj_pump_new(int from, int to, AjPumpFilter filter, void (*ended)(gpointer), gpointer data);
void aj_pump_free(AjPump *pump);

/*
 * Copies all that is readable now. Gives up on a signal, or if the reader stalls for `patience_ms`
 * (-1 for no limit), and only then returns FALSE.
 */
gboolean aj_pump_drain(AjPump *pump, int patience_ms);

/* For the filter: TRUE if its block may have waited for any length of time before it was read. */
gboolean aj_pump_is_behind(const AjPump *pump);

/* After `ended`: TRUE if reading failed, and FALSE if it reached the end. */
gboolean aj_pump_source_failed(const AjPump *pump);

/* The errno of a write that failed, or 0. */
int aj_pump_write_failure(const AjPump *pump);

/* Copies from one non-blocking descriptor to another on the main loop, with back-pressure. */
#pragma once

#include <glib.h>

typedef struct AjPump AjPump;

/* Sees each block, may shorten it in place, and returns its length. It may be NULL. */
typedef gsize (*AjPumpFilter)(char *block, gsize length, gpointer data);

/* `ended` comes when either side has hung up, and may free the pump. */
AjPump *aj_pump_new(int from, int to, AjPumpFilter filter, void (*ended)(gpointer), gpointer data);
void aj_pump_free(AjPump *pump);

/* Copies what can be read now, until a signal, or a reader's stall that long (-1: no limit). */
void aj_pump_drain(AjPump *pump, int patience_ms);

/* After `ended`: whether it was an error in reading, and not an end. */
gboolean aj_pump_source_failed(const AjPump *pump);

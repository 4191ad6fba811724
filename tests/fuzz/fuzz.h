/* What the fuzz targets share. */
#pragma once

#include <glib.h>

#include "common/bytes.h"

/* Each target defines this. */
void fuzz(AjBytes input);

/* What libFuzzer calls, or replay.c in its place. */
int LLVMFuzzerTestOneInput(const guint8 *data, gsize length);

/* Unlike g_assert(), no build turns it off. */
#define require(condition) ((condition) ? (void)0 : fail_at(G_STRLOC, #condition))
G_NORETURN void fail_at(const char *place, const char *condition);

/* A form feed splits an input into parts, which keeps the seeds readable. */
AjBytes take_part(AjBytes *input);

/* The next part up to any NUL, in an exact allocation, so that ASan sees a read past its end. */
char *take_text(AjBytes *input);

GString *string_of(AjBytes bytes);

gboolean lies_within(AjBytes part, AjBytes whole);

/* A file in memory, to be read from its start. */
int file_of(AjBytes content);

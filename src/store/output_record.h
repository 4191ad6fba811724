/*
 * The latest output of a started jail's command: runs/ID/output, and before it runs/ID/output.old.
 * Once the first has a megabyte, it replaces the second.
 */
#pragma once

#include "store/store.h"

typedef struct AjOutputRecord AjOutputRecord;

/* Touches nothing until the first output. */
AjOutputRecord *aj_output_record_new(const AjStore *store, const char *run);
void aj_output_record_free(AjOutputRecord *record);

/* Failure is reported through errno. */
gboolean aj_output_record_append(AjOutputRecord *record, const GString *output);

/* Returns at most the last `limit` bytes. They are empty for a run that has no record. */
GString *aj_output_record_read(const AjStore *store, const char *run, gsize limit);

void aj_output_record_remove(const AjStore *store, const char *run);

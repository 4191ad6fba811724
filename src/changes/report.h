/* A review, sorted for showing. */
#pragma once

#include "changes/history.h"

typedef struct {
    const AjChanges *changes;
    AjDiffer *differ;
    /* These four hold AjChange. */
    GPtrArray *listed;   /* the watched ones first */
    GPtrArray *objected; /* left out, in whole or in part */
    GPtrArray *gits;     /* git's own files, but for new objects and what the history tells */
    GPtrArray *conflicts;
    guint ignored;
    AjHistory history;
    gsize hash_length;
} AjReport;

/* Of what is at or beneath these real paths. With none, or NULL, it has all, and the history. */
AjReport *aj_report_new(AjChanges *changes, const GPtrArray *paths);
void aj_report_free(AjReport *report);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjReport, aj_report_free)

/* Its path for people, with a slash for a directory. */
char *aj_report_name(const AjReport *report, const AjChange *change);

/* One of: added, deleted, modified, replaced. */
const char *aj_report_verb(const AjChange *change);

/* Sentences on all but the files and the commits. */
GPtrArray *aj_report_remarks(const AjReport *report, guint most_of_a_kind);

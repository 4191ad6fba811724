/* Vetted changes, sorted into the lists that are shown to the user. */
#pragma once

#include "changes/history.h"
#include "changes/ignored.h"
#include "changes/staged.h"

typedef struct {
    const AjChanges *changes;
    AjDiffer *differ;
    /* These five hold AjChange. */
    GPtrArray *listed;    /* the project's files, the watched ones first */
    GPtrArray *left_out;  /* in whole or in part */
    GPtrArray *git_files; /* without the objects, refs and reflogs, for which `history` stands */
    GPtrArray *conflicts;
    GPtrArray *ignored;
    GArray *losses; /* AjLoss */
    GArray *staged; /* AjStaged */
    AjHistory history;
    gsize hash_length;
} AjReport;

/* Reports on what is at or beneath these real paths. With none, reports all, and the history. */
AjReport *aj_report_new(AjChanges *changes, const GPtrArray *paths, GError **error);
void aj_report_free(AjReport *report);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjReport, aj_report_free)

/* Whether the content of one of `git_files` is shown, as for settings and hooks. */
gboolean aj_report_shows_text(const AjChange *git_file);

/* Returns the change's label, with a slash at the end for a directory. */
char *aj_report_name(const AjChange *change);

/* Returns "added", "deleted", "modified" or "replaced". */
const char *aj_report_verb(const AjChange *change);

/* Returns lines on all but the listed files and the commits, with at most `most` of each kind. */
GPtrArray *aj_report_remarks(const AjReport *report, guint most);

typedef struct {
    guint added;
    guint removed;
    gboolean is_binary;
} AjLineCount;

gboolean aj_report_count_lines(const AjReport *report, const AjChange *change, AjLineCount *count,
                               GError **error);

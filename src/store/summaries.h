/*
 * A run's summary on disk. Each line goes to runs/ID/summary.jsonl, for `agentjail log`, and to
 * unshown/PROJECT/ID, which is removed once the user has been shown it.
 */
#pragma once

#include "store/store.h"

typedef enum {
    AJ_SUMMARY_REFUSAL,
    AJ_SUMMARY_NOTICE,
    AJ_SUMMARY_WARNING,
    AJ_SUMMARY_KIND_COUNT,
} AjSummaryKind;

typedef struct {
    AjSummaryKind kind;
    char *text;
    char *cure;            /* only in a refusal */
    gboolean is_withdrawn; /* it is outdated or was told before, so only `log` shows it */
} AjSummaryLine;

const char *aj_summary_kind_name(AjSummaryKind kind);

/* An empty array of AjSummaryLine, which frees their texts. */
GArray *aj_summary_lines_new(void);

typedef struct AjStoredSummary AjStoredSummary;

/* Touches nothing until the first line. While it is open, no other run shows its lines. */
AjStoredSummary *aj_stored_summary_open(const AjStore *store, const char *project, const char *run);
/* A withdrawn line marks the earlier lines that are equal to it. */
void aj_stored_summary_append(AjStoredSummary *stored, const AjSummaryLine *line);
void aj_stored_summary_close(AjStoredSummary *stored, gboolean shown);

/* Adds a warning to the summary of a run that is over. The project's next run prints it. */
void aj_stored_summary_add_warning(const AjStore *store, const char *project, const char *run,
                                   const char *format, ...) G_GNUC_PRINTF(4, 5);

/* Keeps the project's next run from printing the summary again. */
void aj_stored_summary_mark_shown(const AjStore *store, const char *project, const char *run);

char *aj_stored_summary_path(const AjStore *store, const char *run);

/* Returns a run's AjSummaryLines, in the order in which they were added. */
GArray *aj_stored_summary_read(const AjStore *store, const char *run);

/* Calls `show` for each ended run of the project with unshown lines. FALSE leaves them unshown. */
void aj_stored_summaries_show(const AjStore *store, const char *project,
                              gboolean (*show)(const char *run, const GArray *lines, gpointer data),
                              gpointer data);

/*
 * Unsettled reviews: reviews/PROJECT in the data directory. It holds the record `about`, the
 * ledgers, and for root number N the overlay's N/upper and N/work.
 */
#pragma once

#include "store/store.h"

typedef struct {
    char *directory; /* a real path */
    int lock;

    char *project;
    char *git_directory;    /* empty without a repository */
    char *common_directory; /* empty without a repository */
    GPtrArray *roots;       /* the real paths that are overlaid; none lies in another */
    GPtrArray *runs;        /* run ids, the oldest first; empty until a run has begun */
    GPtrArray *watched;     /* the globs of the `watch` rules */
    GPtrArray *protected;   /* paths that are never applied */
    char *head;             /* the repository's HEAD, as the jail last saw it */
    gint64 since;           /* the start of the oldest run not yet in the ledger, in nanoseconds */
    gboolean is_noted;      /* the ledger covers every run */
    gboolean has_git_changes;
} AjReview;

/* Locks and returns the project's review, or a new one with no runs. */
AjReview *aj_review_begin(const AjStore *store, const char *project, GError **error);

/* Returns the review with a run whose id starts with `run`, or else the project's. ENOENT if none.
 */
AjReview *aj_review_find(const AjStore *store, const char *project, const char *run,
                         GError **error);

/* Whether the project has one. This costs one system call. */
gboolean aj_review_exists(const AjStore *store, const char *project);

/* Returns every review that can be read, and prints a warning for each of the others. */
GPtrArray *aj_review_list(const AjStore *store);

void aj_review_free(AjReview *review);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjReview, aj_review_free)

/* Locks and reloads the review. Fails while a jail or another command is using it. */
gboolean aj_review_lock(AjReview *review, GError **error);

/* Adds the roots that the review lacks. Each has the same number in `roots` and in the review. */
gboolean aj_review_set_roots(AjReview *review, const GPtrArray *roots, GError **error);

char *aj_review_upper_path(const AjReview *review, guint root);
char *aj_review_work_path(const AjReview *review, guint root);

/* Returns the id of the review's latest run. */
const char *aj_review_id(const AjReview *review);

gboolean aj_review_save(const AjReview *review, GError **error);

/* Renames the review before deleting it, so an interrupted removal leaves no partial review. */
gboolean aj_review_drop(const AjReview *review, GError **error);

/* Finishes interrupted removals in `project`, or in all if it is NULL. TRUE if there was one. */
gboolean aj_review_finish_drops(const AjStore *store, const char *project);

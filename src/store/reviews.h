/*
 * Unsettled reviews: reviews/PROJECT in the data directory. It holds the record `about`, the
 * ledgers, and for root number N the overlay's N/upper and N/work.
 */
#pragma once

#include "store/store.h"

typedef struct {
    char *directory; /* real */
    int lock;

    char *project;
    char *git_directory; /* this and the next are empty without a repository */
    char *common_directory;
    GPtrArray *roots;     /* the real paths that are overlaid; none lies in another */
    GPtrArray *runs;      /* the oldest first; empty until the first has begun */
    GPtrArray *watched;   /* patterns */
    GPtrArray *protected; /* paths that are never applied */
    char *head;           /* where the repository stood, as the jail last saw it */
    gint64 since;      /* when the first run began that the ledger may not know, in nanoseconds */
    gboolean is_noted; /* the ledger knows them all */
    gboolean has_git_changes;
} AjReview;

/* The project's review, or a new one with no runs. It is locked. */
AjReview *aj_review_begin(const AjStore *store, const char *project, GError **error);

/* The one that has a run with this prefix, or with NULL the project's. */
AjReview *aj_review_find(const AjStore *store, const char *project, const char *run,
                         GError **error);

/* All that can be read. The others are warned of. */
GPtrArray *aj_review_list(const AjStore *store);

void aj_review_free(AjReview *review);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjReview, aj_review_free)

/* It fails while a jail works in it, or another command settles it. */
gboolean aj_review_lock(AjReview *review, GError **error);

/* Makes the overlays' directories. A review that has runs must have had the same roots. */
gboolean aj_review_set_roots(AjReview *review, const GPtrArray *roots, GError **error);

char *aj_review_upper_path(const AjReview *review, guint root);
char *aj_review_work_path(const AjReview *review, guint root);

/* Its latest run. */
const char *aj_review_id(const AjReview *review);

gboolean aj_review_save(const AjReview *review, GError **error);

/* It is gone at once, even if the removal of its files is cut short. */
gboolean aj_review_drop(const AjReview *review, GError **error);

/* Finishes such removals, in one project or with NULL in all. TRUE if there was one. */
gboolean aj_review_finish_drops(const AjStore *store, const char *project);

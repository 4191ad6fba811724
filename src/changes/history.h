/* The refs that the changes move in the project's repository, and the commits that they add. */
#pragma once

#include "changes/differ.h"

typedef struct {
    char *name;
    char *before; /* an id or the name of another ref; NULL if the ref does not exist */
    char *after;
} AjMovedRef;

typedef struct {
    char *id;
    char *author;
    gint64 time;
    char *message;
    GStrv files;
} AjCommit;

typedef struct {
    GArray *refs;     /* AjMovedRef, sorted by name */
    GArray *commits;  /* AjCommit, the newest first */
    char *incomplete; /* why some commits may be missing, or NULL */
} AjHistory;

void aj_history_init(AjHistory *history);
void aj_history_clear(AjHistory *history);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjHistory, aj_history_clear)

/* Call these after aj_history_init(), and in this order. */
void aj_history_read_refs(AjHistory *history, const AjChanges *changes);
void aj_history_read_commits(AjHistory *history, const AjChanges *changes, AjDiffer *differ);

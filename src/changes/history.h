/* What a review does to the history of the project's repository. */
#pragma once

#include "changes/differ.h"

typedef struct {
    char *name;
    char *before; /* an id or the name of a ref; NULL where there is none */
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
    GArray *refs;    /* AjMovedRef, by name */
    GArray *commits; /* AjCommit, the newest first */
    char *caveat;    /* why those may not be all, or NULL */
} AjHistory;

/* An empty one. */
void aj_history_init(AjHistory *history);
/* Without the commits. */
void aj_history_read_refs(AjHistory *history, const AjChanges *changes);
void aj_history_read(AjHistory *history, const AjChanges *changes, AjDiffer *differ);
void aj_history_clear(AjHistory *history);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjHistory, aj_history_clear)

/*
 * What a review holds, against the project as it is now. Only the overlays' upper directories are
 * walked, and of the project what they remove, so the cost follows the change.
 */
#pragma once

#include <sys/stat.h>

#include "store/reviews.h"

typedef enum {
    AJ_SIDE_USER, /* the real project */
    AJ_SIDE_JAIL, /* as the jail sees it */
} AjSide;

typedef struct {
    mode_t mode; /* 0 where nothing is there */
    guint32 links;
    guint64 inode;
    gint64 size;
    gint64 modified;
    gint64 changed;
} AjFileState;

typedef enum {
    AJ_CHANGE_FILE,
    AJ_CHANGE_WATCHED,
    AJ_CHANGE_IGNORED,
    AJ_CHANGE_GIT, /* a repository's own */
} AjChangeKind;

typedef struct AjChange AjChange;
struct AjChange {
    AjChange *parent; /* NULL for the top of an overlay */
    int top[2];       /* that top, on each side */
    char *path;
    const char *relative; /* to that top */
    const char *name;
    AjFileState before;
    AjFileState after;
    gboolean covers;    /* the jail sees nothing of what the user has beneath */
    gboolean differs;   /* else it is only on the way to a change, or is a needless copy */
    gboolean is_absent; /* from the overlay: it was dropped, or included for the sake of a ref */
    gboolean is_pinned; /* the jail needs it, though it does not differ */

    /* From the ledger. */
    const char *conflict; /* what the user has done to it meanwhile */

    /* From vetting. */
    AjChangeKind kind;
    const char *in_git; /* its path in the innermost git directory above it, or NULL */
    gboolean is_left_out;
    gboolean holds_changes; /* something beneath it differs */
    const char *objection;  /* why it is left out, or a part of it; NULL beneath one that is */
    GString *content;       /* to be applied in place of the jail's own */

    gboolean is_chosen;
};

typedef struct {
    AjReview *review;
    GPtrArray *all; /* AjChange, each directory before what is in it */
    GHashTable *by_path;
    GArray *tops; /* descriptors */
} AjChanges;

AjChanges *aj_changes_scan(AjReview *review, GError **error);
void aj_changes_free(AjChanges *changes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjChanges, aj_changes_free)

gboolean aj_changes_are_empty(const AjChanges *changes);

AjChange *aj_changes_find(const AjChanges *changes, const char *directory, const char *name);

/* The entry at a path beneath `above`. A new one has the user's state on both sides. */
AjChange *aj_changes_include(AjChanges *changes, AjChange *above, const char *relative);

/* These take any real path under review, and follow no link. What is read is `content`, if any. */
AjFileState aj_changes_look(const AjChanges *changes, AjSide side, const char *path);
int aj_changes_open(const AjChanges *changes, AjSide side, const char *path);
GString *aj_changes_read(const AjChanges *changes, AjSide side, const char *path, gsize limit);

/* Failure is told through errno. */
int aj_change_open(const AjChange *change, AjSide side);
int aj_change_open_parent(const AjChange *change, AjSide side);
/* A file's content or a link's target. It is empty for anything else. */
GString *aj_change_read(const AjChange *change, AjSide side, gsize limit);

/* Whether both sides have the same type, mode and content. */
gboolean aj_change_is_same(const AjChange *change);

/* Whether the jail's file is the user's, with more at its end. */
gboolean aj_change_only_appends(const AjChange *change);

/* Whether the jail's file began as a copy of one of the user's. */
gboolean aj_change_was_copied(const AjChange *change);

/* Relative to the project, where it lies in that. */
const char *aj_change_label(const AjChange *change, const AjReview *review);

AjFileState aj_file_state(const struct stat *status);

static inline gboolean aj_change_is_applicable(const AjChange *change)
{
    return change->differs && !change->is_left_out;
}

static inline gboolean aj_change_is_directory(const AjChange *change)
{
    return S_ISDIR(change->before.mode) || S_ISDIR(change->after.mode);
}

/* What is removed counts as what it was. */
static inline gboolean aj_change_ends_as_directory(const AjChange *change)
{
    return S_ISDIR(change->after.mode != 0 ? change->after.mode : change->before.mode);
}

static inline void aj_change_leave_out(AjChange *change, const char *objection)
{
    change->is_left_out = TRUE;
    change->objection = objection;
}

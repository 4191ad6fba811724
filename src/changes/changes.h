/*
 * The differences between two trees. "Before" is the user's project as it is now. "After" is the
 * tree that would replace it, which a jail has written and which is not trusted. A path that has no
 * entry is the same in both, so the cost follows the size of the change, not that of the project.
 * Either side can be a checkpoint instead; the other one is then the project.
 */
#pragma once

#include <glib.h>
#include <sys/stat.h>

#include "checkpoint/checkpoint.h"

typedef enum {
    AJ_BEFORE,
    AJ_AFTER,
} AjSide;

/* What is compared. All paths are real, and all members are borrowed. */
typedef struct {
    const char *path;
    const char *git_directory; /* this and the next are empty if there is no repository */
    const char *common_directory;
    const GPtrArray *roots;     /* the compared directories; none lies in another */
    const GPtrArray *watched;   /* patterns of files that programs outside the jail obey */
    const GPtrArray *protected; /* paths that are never applied */
} AjProject;

typedef struct {
    mode_t mode; /* 0 if the file does not exist */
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
    AJ_CHANGE_GIT, /* a git directory, or something in one */
} AjChangeKind;

/* The side that is read from a checkpoint. */
typedef struct {
    AjCheckpointStore *store;
    AjSide side;
    GPtrArray *roots; /* this and the next are what AjProject borrows */
    GPtrArray *no_paths;
    GError *error; /* the first failure to read the store */
} AjSavedSide;

typedef struct AjChange AjChange;
struct AjChange {
    AjChange *parent;   /* NULL for a root */
    guint depth;        /* 0 for a root */
    int top[2];         /* descriptors of the root, by AjSide; -1 if it is no directory on disk */
    AjSavedSide *saved; /* NULL if both sides are on disk */
    char *path;
    const char *relative; /* to the root */
    const char *label;    /* for messages: relative to the project, if it lies there */
    const char *name;

    /* Set by the code that compares the trees. */
    AjFileState before;
    AjFileState after;
    gboolean differs;      /* FALSE for an equal file, or a directory that only leads to changes */
    gboolean is_replaced;  /* this directory, or one above it, was removed or made anew */
    gboolean is_synthetic; /* the "after" tree has no entry for it */
    gboolean must_keep_copy; /* the "after" tree needs its entry, even if it does not differ */
    const char *conflict;    /* what the user did to the file meanwhile, such as "removed" */

    /* Set only in a comparison with a checkpoint, by AjSide. What is unsaved never differs. */
    AjObjectId ids[2];
    AjUnsaved unsaved[2];

    /* Set by aj_vet(). */
    AjChangeKind kind;
    const char *git_path; /* its path in the innermost git directory above it, or NULL */
    gboolean is_left_out;
    gboolean holds_changes; /* something beneath it differs */
    const char *reason;     /* why all or part of it is left out; NULL if a parent has the reason */
    GString *content;       /* if set, it is applied instead of the jail's file */
    GString *unvetted;      /* if set, quarantine gets it, since the jail's file has placeholders */

    /* Set while applying. */
    gboolean is_chosen;
    gboolean keeps_time; /* it gets the time of the "after" side, not the present one */
    char *link_to;       /* if set, it becomes a hard link to the file at this real path */
    guint temp_number;
};

typedef struct {
    AjProject project;
    GPtrArray *all; /* AjChange, depth first, each directory before its contents */
    GHashTable *by_path;
    AjSavedSide *saved;
} AjChanges;

AjChanges *aj_changes_new(const AjProject *project);
void aj_changes_free(AjChanges *changes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjChanges, aj_changes_free)

/* These two append an entry, for the caller to fill in. The first takes both descriptors. */
AjChange *aj_changes_add_root(AjChanges *changes, const char *path, int before, int after);
AjChange *aj_changes_add(AjChanges *changes, AjChange *parent, const char *name);

void aj_changes_remove_last(AjChanges *changes);

/* Fails if a read from the checkpoint has failed. Call it before trusting what was read. */
gboolean aj_changes_check(const AjChanges *changes, GError **error);

/* Finds the entry at a path beneath `above`, or inserts one with the user's state on both sides. */
AjChange *aj_changes_include(AjChanges *changes, AjChange *above, const char *relative);

gboolean aj_changes_are_empty(const AjChanges *changes);

/* These four take the real path DIRECTORY/NAME, and follow no link. `name` may be NULL. */
AjChange *aj_changes_find(const AjChanges *changes, const char *directory, const char *name);
AjFileState aj_changes_stat(const AjChanges *changes, AjSide side, const char *directory,
                            const char *name);
int aj_changes_open(const AjChanges *changes, AjSide side, const char *directory, const char *name);
GString *aj_changes_read(const AjChanges *changes, AjSide side, const char *directory,
                         const char *name, gsize limit);

/* These four set errno on failure. The first two take only a regular file. */
int aj_change_open(const AjChange *change, AjSide side);
/* Writes the file into `fd`, which is new and empty. Holes stay holes. */
gboolean aj_change_copy(const AjChange *change, AjSide side, int fd);
/* Fails on a side that is a checkpoint. */
int aj_change_open_directory(const AjChange *change, AjSide side, int flags);
/* Returns `content`, the file's bytes or the link's target. For other types it is empty. */
GString *aj_change_read(const AjChange *change, AjSide side, gsize limit);

/* Whether both sides have the same type, mode and content. */
gboolean aj_change_is_same(const AjChange *change);

/* Whether the jail's file is the user's, with more at its end. */
gboolean aj_change_only_appends(const AjChange *change);

/* The project's git directory or its common one. With no repository, returns PROJECT/.git. */
char *aj_project_git_directory(const AjProject *project, gboolean is_common);

AjFileState aj_file_state(const struct stat *status);

static inline gboolean aj_change_is_applicable(const AjChange *change)
{
    return change != NULL && change->differs && !change->is_left_out;
}

static inline gboolean aj_change_is_unsaved(const AjChange *change)
{
    return change->unsaved[AJ_BEFORE] != AJ_SAVED || change->unsaved[AJ_AFTER] != AJ_SAVED;
}

/* Whether the path is a directory on either side. */
static inline gboolean aj_change_is_directory(const AjChange *change)
{
    return S_ISDIR(change->before.mode) || S_ISDIR(change->after.mode);
}

/* Whether the path is a directory afterwards or, if it is removed, was one before. */
static inline gboolean aj_change_ends_as_directory(const AjChange *change)
{
    return S_ISDIR(change->after.mode != 0 ? change->after.mode : change->before.mode);
}

static inline void aj_change_leave_out(AjChange *change, const char *reason)
{
    change->is_left_out = TRUE;
    change->reason = reason;
}

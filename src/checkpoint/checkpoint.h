/*
 * A repository's checkpoints, in checkpoints/REPOSITORY of the data directory. Each is a tree of
 * directory listings whose top is "/", so that it can hold several roots. Listings and contents are
 * named by their hashes, and are stored once. Several processes may use one store at a time.
 */
#pragma once

#include <sys/stat.h>

#include "store/store.h"

typedef struct AjCheckpointStore AjCheckpointStore;

typedef struct {
    guint8 bytes[32];
} AjObjectId;

/* Why an entry's content was not saved. These numbers are stored. */
typedef enum {
    AJ_SAVED,
    AJ_UNSAVED_REBUILT,    /* an ignored directory that a tool rebuilds */
    AJ_UNSAVED_LARGE,      /* an ignored file above the size limit */
    AJ_UNSAVED_UNREADABLE, /* also another file system, or a directory that lies too deep */
} AjUnsaved;

/* A file, link or directory as it was. */
typedef struct {
    const char *name;
    mode_t mode; /* 0 if it did not exist */
    guint32 links;
    guint64 inode;
    gint64 size;
    gint64 modified;
    gint64 changed;
    AjUnsaved unsaved;
    AjObjectId content; /* equal ids mean equal content; for a directory, equal times too */
} AjEntry;

/* These numbers are stored. */
typedef enum {
    AJ_CHECKPOINT_START,
    AJ_CHECKPOINT_COMMAND, /* before a command that destroys */
    AJ_CHECKPOINT_TIMER,
    AJ_CHECKPOINT_END,
    AJ_CHECKPOINT_UNDO,    /* before `undo` */
    AJ_CHECKPOINT_APPLY,   /* before `apply` */
    AJ_CHECKPOINT_WATCHED, /* the guard's own, which users do not see */
} AjCheckpointKind;

typedef struct {
    char *id;
    gint64 time; /* when it was begun: a file time, in nanoseconds */
    AjCheckpointKind kind;
    char *detail; /* the command, escaped, or "" */
    char *run;    /* or "" */
    char *project;
    char *git_directory; /* this and the next are "" without a repository */
    char *common_directory;
    GPtrArray *roots;    /* the real paths that it covers; none lies in another */
    gboolean is_partial; /* the roots are only some paths in the project */
    AjObjectId top;
    GStrv rebuilt_names; /* as they were when it was taken */
    gint64 offset;       /* of its record in the store */
} AjCheckpoint;

void aj_checkpoint_free(AjCheckpoint *checkpoint);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjCheckpoint, aj_checkpoint_free)

/*
 * Opens the project's store, and creates it if need be. Worktrees share the store of their
 * `common_directory`, which may be NULL. A project keeps its store when its .git comes or goes.
 */
AjCheckpointStore *aj_checkpoint_store_open(const AjStore *store, const char *project,
                                            const char *common_directory, GError **error);

/* Like aj_checkpoint_store_open(), but fails with ENOENT if the project has no store. */
AjCheckpointStore *aj_checkpoint_store_find(const AjStore *store, const char *project,
                                            GError **error);
void aj_checkpoint_store_free(AjCheckpointStore *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjCheckpointStore, aj_checkpoint_store_free)

/* A real path. Other modules may keep records there, such as the journal of `undo`. */
const char *aj_checkpoint_store_directory(const AjCheckpointStore *store);

/* Returns the project's AjCheckpoint, the newest first, with those of the guard. */
GPtrArray *aj_checkpoint_list(AjCheckpointStore *store, const char *project, GError **error);

/*
 * Picks from `checkpoints` the one whose id starts with `prefix`. Without a prefix, picks the start
 * of the latest run, where an `apply` counts as a run.
 */
const AjCheckpoint *aj_checkpoint_choose(const GPtrArray *checkpoints, const char *prefix,
                                         GError **error);

/* Says when it was taken, as in "start" or "before git reset --hard". */
char *aj_checkpoint_reason(const AjCheckpoint *checkpoint);

/*
 * Fills in the entry of a real path, without its name. A missing path gives a mode of 0, and so
 * does one beneath a directory that was left out; `unsaved` then says why. The directories above a
 * root have no times, and list only what leads to a root.
 */
gboolean aj_checkpoint_find_entry(AjCheckpointStore *store, const AjCheckpoint *checkpoint,
                                  const char *path, AjEntry *entry, GError **error);

/* Returns a saved directory's AjEntry, sorted by name. The array owns the names. */
GArray *aj_checkpoint_read_directory(AjCheckpointStore *store, const AjEntry *directory,
                                     GError **error);

/* These two give a file's content or a link's target, checked against its hash. */
GString *aj_checkpoint_read_file(AjCheckpointStore *store, const AjEntry *file, gsize limit,
                                 GError **error);
/* `fd` is a new, empty file. Holes stay holes. */
gboolean aj_checkpoint_write_file(AjCheckpointStore *store, const AjEntry *file, int fd,
                                  GError **error);

/* Calls `found` for each entry that was left out, with its real path. */
gboolean aj_checkpoint_find_unsaved(AjCheckpointStore *store, const AjCheckpoint *checkpoint,
                                    void (*found)(const char *path, AjUnsaved why, gpointer data),
                                    gpointer data, GError **error);

/*
 * Removes the oldest checkpoints until the store takes at most `limit` bytes. It keeps the start
 * and the end of each existing project's latest run, and of each of `live_runs`, which may be NULL.
 * Of the guard's checkpoints, whatever the limit, it keeps those of `live_runs` and a project's
 * newest 50. It does nothing while another process takes a checkpoint.
 */
gboolean aj_checkpoint_store_trim(AjCheckpointStore *store, gint64 limit,
                                  const GPtrArray *live_runs, GError **error);

/* Removes all checkpoints of the project, and those of its worktrees that no longer exist. */
gboolean aj_checkpoint_store_forget(AjCheckpointStore *store, const char *project, GError **error);

/* Removes the stores whose projects are all gone, after 30 days without use. Returns how many. */
guint aj_checkpoint_remove_abandoned(const AjStore *store);

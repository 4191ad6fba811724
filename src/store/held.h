/*
 * The changes that wait for the user's yes, because the host would run them by itself. They are
 * kept in projects/PROJECT/held-1 of the state directory: a record that lists them, and the two
 * versions of each file. Nothing there expires.
 */
#pragma once

#include <sys/types.h>

#include "store/store.h"

/* These numbers are stored. */
typedef enum {
    AJ_HELD_WATCHED,     /* put back in the project while a jail runs */
    AJ_HELD_REBASE,      /* likewise, and of no use once the rebase has gone on */
    AJ_HELD_QUARANTINED, /* taken out of the project at once; it may be a directory */
    AJ_HELD_STRIPPED,    /* settings taken out of a nested repository; a path may have several */
    AJ_HELD_HOOK,        /* from the jail's private copy of a repository's hooks */
    AJ_HELD_CONFIG,      /* from the jail's private copy of a config; a yes merges it */
} AjHeldKind;

/* Which version the project has. These numbers are stored. */
typedef enum {
    AJ_HELD_ASIDE,  /* the host's */
    AJ_HELD_MOVING, /* either or none; aj_set_aside() finishes the move */
    AJ_HELD_LENT,   /* the jail's */
} AjHeldState;

typedef enum {
    AJ_HELD_BASE,   /* the host's version */
    AJ_HELD_WANTED, /* the jail's version */
} AjHeldSide;

typedef struct {
    char *name; /* of its files */
    char *path; /* real */
    char *run;  /* that made the change */
    char *note; /* a clause for the summary, or "" */
    AjHeldKind kind;
    AjHeldState state;
    char *digests[2]; /* by AjHeldSide; see aj_held_digest() */
} AjHeldChange;

typedef struct {
    const AjStore *store;
    const char *project;
    char *directory;    /* NULL if it does not exist */
    GPtrArray *changes; /* AjHeldChange, the oldest first */
    GPtrArray *removed;
    int lock;
} AjHeld;

/*
 * Loads the project's list, and locks it until it is freed, so never open it twice. Without
 * `to_add`, a project that has none costs one system call. Borrows its arguments.
 */
AjHeld *aj_held_open(const AjStore *store, const char *project, gboolean to_add, GError **error);
void aj_held_free(AjHeld *held);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjHeld, aj_held_free)

/* Changes to the list last only once this has returned. */
gboolean aj_held_save(AjHeld *held, GError **error);

/* The newest change at a real path, or NULL. */
AjHeldChange *aj_held_find(const AjHeld *held, const char *path);

/* Where one version is kept. No file is there if that version is "missing". */
char *aj_held_file(const AjHeld *held, const AjHeldChange *change, AjHeldSide side);

/* Takes over `digest`. */
static inline void aj_held_set_digest(AjHeldChange *change, AjHeldSide side, char *digest)
{
    g_free(change->digests[side]);
    change->digests[side] = digest;
}

/* A regular file, a link (`content` is its target), or with a mode of 0 no file. */
typedef struct {
    mode_t mode;
    const GString *content;
} AjHeldVersion;

/*
 * Holds a change without touching the file at `path`. It replaces an earlier change there, unless
 * that one is equal: then it stays the earlier run's, and is not asked about again.
 */
gboolean aj_held_add(AjHeld *held, const char *run, AjHeldKind kind, const char *path,
                     AjHeldVersion base, AjHeldVersion wanted, const char *note, GError **error);

/* Appends a change that has no files yet. */
AjHeldChange *aj_held_append(AjHeld *held, const char *run, AjHeldKind kind, const char *path);

/* Appends a change that takes whatever is at `path`, at the next aj_set_aside(). */
void aj_held_append_quarantined(AjHeld *held, const char *run, const char *path);

/* Takes a change off the list, and deletes its files at the next save. */
void aj_held_remove(AjHeld *held, AjHeldChange *change);

/* Like aj_held_remove(), but the jail's version is kept among its run's replaced files. */
void aj_held_retire(AjHeld *held, AjHeldChange *change);

/*
 * For `undo`: retires the changes that runs have made since the file time `since`, at or beneath
 * these real paths, or anywhere if there are none. `paths` may be NULL.
 */
gboolean aj_held_drop_since(const AjStore *store, const char *project, gint64 since,
                            const GPtrArray *paths, GError **error);

/* Returns run → project, for every run that has a change waiting. */
GHashTable *aj_held_list_runs(const AjStore *store);

/*
 * Returns "MODE HASH" for a file or a link, where the hash is that of a git blob. Returns "" for a
 * directory or a missing file. For what cannot be read it starts with "?", and equals no copy's.
 */
char *aj_held_digest(const char *path, GChecksumType type);

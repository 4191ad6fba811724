/* One mount of the jail, and its properties. */
#pragma once

#include "plan/file_map.h"

/* In the jail: its private copies of git's configs and hooks. */
#define AJ_GIT_SCRATCH "/.agentjail-git"

/* In the jail's memory: the sources of the masks that the supervisor fills. */
#define AJ_MASKS_IN_MEMORY "masks"

typedef enum {
    AJ_MOUNT_HOST,
    AJ_MOUNT_SCRATCH,    /* `source` names a directory of the run's scratch */
    AJ_MOUNT_PRIVATE,    /* `source` is a path in the private directory */
    AJ_MOUNT_EMPTY,      /* a read-only directory without host files, such as the root */
    AJ_MOUNT_TEXT,       /* a read-only file that holds `source` */
    AJ_MOUNT_REDACTED,   /* a file that the supervisor fills; `source` is shown if it is hidden */
    AJ_MOUNT_LINK,       /* a symbolic link to `source` */
    AJ_MOUNT_GIT_CONFIG, /* a link to the jail's copy, beside which git can lock and rename */
    AJ_MOUNT_GIT_HOOKS,  /* the jail's copy; `source` is its path in AJ_GIT_SCRATCH */
} AjMountKind;

typedef struct AjMount AjMount;
struct AjMount {
    AjMountKind kind;
    char *path;
    char *source;
    gboolean is_directory;
    const AjGrant *grant;
    const AjMount *container; /* NULL for the root */
    gboolean contains_others;
    gboolean is_overlaid; /* it shows the host's files through an overlay */
    gboolean takes_edits; /* it is redacted, and the jail's edits go to the real file */
    /* It was put into a running jail's container, whose own masks are still beneath it. */
    gboolean covers_masks;
    gboolean is_cache; /* it is private, but `source` is in the main checkout's kept home */
};

/* Whether the mount shows host files that the jail can change. */
gboolean aj_mount_is_writable_host(const AjMount *mount);

/* Whether the mount hides a part of a host directory, or makes that part read-only. */
gboolean aj_mount_is_mask(const AjMount *mount);

gboolean aj_mount_holds_devices(const AjMount *mount);

/* Whether the mount lets the jail use a socket or write devices. */
gboolean aj_mount_is_special(const AjMount *mount);

/* Returns a text that is equal for two mounts at one path if either can stand for the other. */
char *aj_mount_describe(const AjMount *mount);
gboolean aj_mount_equal(const AjMount *a, const AjMount *b);

/* Returns a file name for the source of the mount at `path`. It is the same in every plan. */
char *aj_mount_source_name(const char *path);

/* Whether the mount shows a private copy of a git config or of a hooks directory. */
gboolean aj_mount_is_git_copy(const AjMount *mount);

/* Returns where the copy of the host's `path` is, relative to AJ_GIT_SCRATCH. */
char *aj_git_copy_name(const char *path);

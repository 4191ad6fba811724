/*
 * Makes the single mounts and pins of a layout, for a jail that starts and for one that runs. It
 * needs the capabilities of the jail's user namespace. Without a GError, it reports through errno.
 */
#pragma once

#include "common/landlock.h"
#include "jail/launch.h"

/* In AJ_HANDLE_STAGING: empty masks, for where a path has no mask of its own. */
#define AJ_SPARE_FILE "spare-file"
#define AJ_SPARE_DIRECTORY "spare-directory"

/* Of a file that masks. With less, a write would fail with EACCES before the mount gives EROFS. */
#define AJ_MASK_MODE (S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH)

/* In AJ_HANDLE_STAGING: the mount point of the overlay with this number. */
#define AJ_OVERLAY_NAME "overlay-%u"

typedef struct {
    const GPtrArray *overlaid;
    /* These are borrowed. The first three are the handles of the same names. */
    int root_files;
    int staging;
    int memory;
    int host; /* the host's root */
    /* In a running jail: the caller's mount namespace, and that of `host`. Otherwise -1. */
    int jail_namespace;
    int host_namespace;
    /* For a mount that is put back: a regular file may have been saved by a rename since. */
    gboolean takes_saved_files;
    /* aj_builder_open_storage() sets these. */
    int scratch;
    int private_dir;
    int caches;
    int git_copies;
} AjBuilder;

gboolean aj_builder_open_storage(AjBuilder *builder, const AjStorage *storage, GError **error);
void aj_builder_close_storage(AjBuilder *builder);

/* Mounts in staging those that are not there yet. One stays there after a revoke. */
gboolean aj_builder_mount_overlays(const AjBuilder *builder, const AjStorage *storage,
                                   GError **error);

/* Opens one of the host's real paths. */
int aj_builder_open_host(const AjBuilder *builder, const char *path, int flags);

/* Whether a review has removed the host's file or changed its type, so that nothing is mounted. */
gboolean aj_builder_is_displaced(const AjBuilder *builder, const AjMount *mount);

/* Returns a detached tree that shows what `mount` should, without the mounts inside it. */
int aj_builder_make_tree(const AjBuilder *builder, const AjMount *mount);

/* In these, `container` is the descriptor of mount->container. */
gboolean aj_builder_attach(const AjBuilder *builder, const AjMount *mount, int container, int tree);
gboolean aj_builder_make_link(const AjBuilder *builder, const AjMount *mount, int container);

/* Puts an empty mask where `mount` will go. */
gboolean aj_builder_cover(const AjBuilder *builder, const AjMount *mount, int container);

/* Returns the directory in which the mount points inside `mount`, which is `fd`, are made. */
int aj_builder_open_writable(const AjBuilder *builder, const AjMount *mount, int fd);

gboolean aj_builder_pin(const AjBuilder *builder, const char *path, GError **error);

/* Returns the name in staging whose removal ends a pin. */
char *aj_builder_pin_name(const char *path);

/* Sets the error for a step above that has failed. Returns FALSE. */
gboolean aj_builder_fail(const char *path, GError **error);

/* Takes `opened`, and returns it if it is the file that the plan saw. If not, fails with ESTALE. */
int aj_grant_check_identity(const AjGrant *grant, int opened);

/*
 * Whether aj_builder_attach() puts an empty mask beneath the mount. A revoke may move the mount
 * away, and the host's files beneath it have no masks.
 */
gboolean aj_mount_needs_mask_below(const AjMount *mount);

/* What Landlock must let the jail do in the mount. */
AjAccess aj_mount_access(const AjMount *mount);

/*
 * The part of that for which a start adds a rule. A rule stays with its file for ever, so a grant
 * that can be revoked gets none for what it inherits from the directories above it.
 */
AjAccess aj_mount_own_access(const AjMount *mount);

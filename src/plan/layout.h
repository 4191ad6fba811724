/* The mounts that make up the jail's root, computed from the file map. */
#pragma once

#include "plan/file_map.h"
#include "plan/mount.h"

/* A `copy`, `redact` or `sync` grant, and the path in the private directory that it fills. */
typedef struct {
    const AjGrant *grant;
    char *path; /* in the jail */
    char *stored;
} AjSeed;

typedef struct {
    GPtrArray *mounts; /* each after its container; the root is first */
    GHashTable *mounts_by_path;
    GPtrArray *seeds;
    /* Directories and links that the jail must not rename, since a mask would move with them. */
    GHashTable *pins;
} AjLayout;

/*
 * `sealed` is a set of directories that are to be empty and read-only. `previous` is the layout of
 * a jail that runs. Both may be NULL.
 */
AjLayout *aj_layout_new(const AjFileMap *map, const GPtrArray *overlaid, GHashTable *sealed,
                        const GPtrArray *caches, const char *named_home, const AjLayout *previous,
                        GError **error);
void aj_layout_free(AjLayout *layout);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjLayout, aj_layout_free)

/* Returns the mount that contains an absolute path. */
const AjMount *aj_layout_lookup(const AjLayout *layout, const char *path);

/* Whether the grant's own mount lies over a file in a visible host directory. */
gboolean aj_layout_covers_host(const AjLayout *layout, const AjGrant *grant);

/* Returns the text that stands in for a file that this rule hides. */
char *aj_mask_notice(const AjRule *rule);

gboolean aj_layout_has_git_copies(const AjLayout *layout);

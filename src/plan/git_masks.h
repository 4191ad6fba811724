/*
 * Keeps masks out of git. The jail's git ignores each hidden path. It also reads one through a
 * filter, which gives what the index has, or fails if git does not track the path.
 */
#pragma once

#include "git/index.h"
#include "plan/layout.h"

/* In the jail: the settings, ignore rules and attributes for that. */
#define AJ_GIT_MASKS "/.agentjail-masks"

/* A directory above a mask. It is a checkout, or `git init` can make it one. */
typedef struct {
    char *path;
    GPtrArray *masks;    /* the AjMount of each hidden path beneath it */
    GHashTable *tracked; /* what its index had for them at the start, as from aj_index_find() */
} AjMaskedCheckout;

/* A mask, or a file in a hidden directory, that must look to git like an entry of its index. */
typedef struct {
    const AjMount *mask;
    char *name; /* beneath the mask; empty for the mask itself */
    guint32 mode;
    guint32 size;
    char *target; /* of a link */
} AjMaskShape;

typedef struct {
    GPtrArray *checkouts;
    GArray *shapes;
    GPtrArray *files; /* the text of each file in AJ_GIT_MASKS, whose name is its position */
} AjGitMasks;

/*
 * Adds git's settings to `environment`. Returns NULL if nothing writable holds a hidden path,
 * unless a grant is expected, which may bring one.
 */
AjGitMasks *aj_git_masks_new(const AjFileMap *map, const AjLayout *layout, gboolean expects_grants,
                             GStrv *environment);

/* For a later plan. Shares `first`, which is the start's and may be NULL, if that still fits. */
AjGitMasks *aj_git_masks_renew(const AjFileMap *map, const AjLayout *layout, GStrv environment,
                               AjGitMasks *first, GPtrArray *warnings);
void aj_git_masks_free(AjGitMasks *masks);

/* Whether git tracks a hidden file. `masks` may be NULL. */
gboolean aj_git_masks_cover_tracked(const AjGitMasks *masks);

/* Finds the checkout's repository as it is now. FALSE if there is none that the jail can see. */
gboolean aj_masked_checkout_open(const AjMaskedCheckout *checkout, const AjFileMap *map,
                                 AjRepository *repository);

/* Reads `tracked` afresh. */
GHashTable *aj_masked_checkout_read(const AjMaskedCheckout *checkout, const char *git_directory);

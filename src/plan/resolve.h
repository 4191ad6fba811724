/* Like realpath(3), but it reports the links that it follows, and the path need not exist. */
#pragma once

#include <glib.h>
#include <sys/stat.h>

typedef struct {
    char *path;
    char *target;
    gint64 changed; /* its ctime, in nanoseconds */
} AjLink;

typedef struct {
    char *real; /* where the path is, or would be */
    gboolean exists;
    struct stat status;
    GPtrArray *links; /* AjLink, in the order followed */
    char *obstacle;   /* the file or unsearchable directory that ended the walk, or NULL */
} AjResolved;

/* Caches each lstat(), since most paths share a prefix. It does not see later changes. */
typedef struct AjResolver AjResolver;

AjResolver *aj_resolver_new(void);

/*
 * For paths that a jail chooses. A path counts as missing if it takes too many steps, or if looking
 * it up could make an automounter contact a server.
 */
AjResolver *aj_resolver_new_bounded(void);

void aj_resolver_free(AjResolver *resolver);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjResolver, aj_resolver_free)

void aj_resolve(AjResolver *resolver, const char *absolute, AjResolved *resolved);
void aj_resolved_copy(const AjResolved *from, AjResolved *to);
void aj_resolved_clear(AjResolved *resolved);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjResolved, aj_resolved_clear)

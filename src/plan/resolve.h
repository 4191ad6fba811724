/* realpath(3) that also tells which links it followed, and copes with a missing end. */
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
    char *obstacle;   /* the file, or the closed directory, that ended the walk; else NULL */
} AjResolved;

/* Remembers what it has seen, since most paths share their start. */
typedef struct AjResolver AjResolver;

AjResolver *aj_resolver_new(void);

/* For paths of a jail's choosing. One is missing if it takes many steps, or could reach a host. */
AjResolver *aj_resolver_new_wary(void);

void aj_resolver_free(AjResolver *resolver);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjResolver, aj_resolver_free)

void aj_resolve(AjResolver *resolver, const char *absolute, AjResolved *resolved);
void aj_resolved_clear(AjResolved *resolved);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjResolved, aj_resolved_clear)

/* Git's refs, in the files that hold them. */
#pragma once

#include <glib.h>

/* Gives the content of the file at a real path, or NULL. */
typedef GString *(*AjGitRead)(const char *path, gconstpointer data);

typedef struct AjRefs AjRefs;

/* With a NULL `read`, the files are the host's. It borrows its arguments. */
AjRefs *aj_refs_new(const char *git_directory, const char *common_directory, AjGitRead read,
                    gconstpointer data);
void aj_refs_free(AjRefs *refs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjRefs, aj_refs_free)

/* What HEAD or refs/… itself holds: an object's id, or the name of another ref. May be NULL. */
char *aj_refs_read(AjRefs *refs, const char *name);

/* Name → id, of those in packed-refs. */
GHashTable *aj_refs_packed(AjRefs *refs);

/* For people, and to compare: what is checked out. */
char *aj_refs_describe_head(AjRefs *refs);

gboolean aj_git_is_object_id(const char *text);

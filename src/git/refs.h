/* Git's refs, in the files that hold them. */
#pragma once

#include <glib.h>

enum {
    AJ_REFS_MAX_BYTES = 256 << 20,
};

/* Gives the content of the file at a real path, or NULL. */
typedef GString *(*AjGitRead)(const char *path, gconstpointer data);

typedef struct AjRefs AjRefs;

/* With a NULL `read`, the files are the host's. It borrows its arguments. */
AjRefs *aj_refs_new(const char *git_directory, const char *common_directory, AjGitRead read,
                    gconstpointer data);
void aj_refs_free(AjRefs *refs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjRefs, aj_refs_free)

/* What HEAD, refs/… or worktrees/…/HEAD holds: an id, the name of another ref, or NULL. */
char *aj_refs_read(AjRefs *refs, const char *name);

/* Name → id, of those in packed-refs. */
GHashTable *aj_refs_packed(AjRefs *refs);

/* For people, and to compare: what is checked out. */
char *aj_refs_describe_head(AjRefs *refs);

/* The value in a ref's own file. */
char *aj_refs_parse_loose(const GString *text);

/* Name → id. `text` may be NULL. */
GHashTable *aj_refs_parse_packed(const GString *text);

/* `edits` is name → id, or → NULL for a ref that is to go. */
GString *aj_refs_edit_packed(const GString *text, GHashTable *edits);

/* Whether it lies under refs/, and is safe as a path and as a word in packed-refs. */
gboolean aj_git_is_ref_name(const char *name);

gboolean aj_git_is_object_id(const char *text);

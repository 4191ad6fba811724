/* Git's refs, in loose files, packed-refs or reftables. agentjail-parse reads the last two. */
#pragma once

#include <glib.h>
#include <string.h>

#include "git/repository.h"

enum {
    AJ_REFS_MAX_BYTES = 256 << 20,
};

/* Returns the content of the file at a real path, or NULL. */
typedef GString *(*AjGitRead)(const char *path, gconstpointer data);

typedef struct AjRefs AjRefs;

/* Borrows its arguments. If `read` is NULL, the host's files are read. */
AjRefs *aj_refs_new(const char *git_directory, const char *common_directory, AjGitRead read,
                    gconstpointer data);
void aj_refs_free(AjRefs *refs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjRefs, aj_refs_free)

/* Returns what HEAD, refs/… or worktrees/…/HEAD holds: an id, another ref's name, or NULL. */
char *aj_refs_read(AjRefs *refs, const char *name);

/* Returns name → id for the refs in packed-refs. The table belongs to `refs`. */
GHashTable *aj_refs_packed(AjRefs *refs);

/* Returns name → value for the refs in reftables, or NULL if the repository uses none. */
GHashTable *aj_refs_tabled(AjRefs *refs);

/* Whether one of those tables could not be read. */
gboolean aj_refs_lack_tables(const AjRefs *refs);

/* Describes what is checked out, both to show it and to notice a change. */
char *aj_refs_describe_head(AjRefs *refs);

/* Returns the branch that is checked out, escaped and cut short for showing, or NULL. */
char *aj_refs_name_branch(const AjRepository *repository);

/* Returns the value in a loose ref's file: its text without "ref:" and surrounding blanks. */
char *aj_refs_parse_loose(const GString *text);

/* Returns name → id. `text` may be NULL. If the helper fails, refs are missing from the table. */
GHashTable *aj_refs_parse_packed(const GString *text);

/* `edits` maps a name to its new id, or to NULL to delete it. Returns NULL if the helper fails. */
GString *aj_refs_edit_packed(const GString *text, GHashTable *edits);

/* Whether the name is under refs/, and is safe both as a path and as a word in packed-refs. */
gboolean aj_git_is_ref_name(const char *name);

/* `text` may be NULL. */
static inline gboolean aj_git_is_object_id(const char *text)
{
    gsize length = text == NULL ? 0 : strspn(text, "0123456789abcdefABCDEF");

    return (length == 40 || length == 64) && text[length] == '\0';
}

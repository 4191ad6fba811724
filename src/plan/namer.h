/* Reads the files in which an agent's set-up names others, and decides which of them to trust. */
#pragma once

#include "plan/plan.h"
#include "protocol/parse_protocol.h"

typedef struct {
    AjPlan *plan;
    AjFileMap *map;
    char *checkout;       /* the directory around the project that a stranger may have filled */
    GHashTable *done;     /* the names that have been dealt with */
    GHashTable *packages; /* for script_files.c */
    gboolean has_own_helper;
    guint file_count;
    guint warning_count;
} AjNamedFiles;

/* Where a name was read. */
typedef struct {
    AjNamedFiles *files;
    const char *label; /* interned; `explain` and warnings show it */
    /* A file on the way to the name that the user may not have written. It grants nothing. */
    const char *distrusted;
    const char *pages;   /* a directory whose Markdown files even a distrusted file may import */
    const char *top;     /* the directory of the script that is being read, or NULL */
    const char *package; /* if set, one warning about it stands for all of its files */
} AjNamer;

void aj_named_files_init(AjNamedFiles *files, AjPlan *plan);
void aj_named_files_clear(AjNamedFiles *files);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjNamedFiles, aj_named_files_clear)

/* Warns if a path starts with a variable that the jail does not get. */
void aj_namer_check_variable(const AjNamer *namer, const char *word);

/* Returns the namer for what the file at `place` names. It borrows the place. */
AjNamer aj_namer_enter(const AjNamer *namer, const AjResolved *place);

/* Has the helper read a file. Returns NULL if it cannot. */
GStrv aj_named_parse(const AjNamer *namer, const AjResolved *place, AjParseKind kind,
                     const char *const *arguments);

/* Adds a warning that starts with the namer's label. */
void aj_namer_warn(const AjNamer *namer, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Returns a link on the way to `place` that a jail or a stranger could have made, or NULL. */
const char *aj_named_find_distrusted_link(const AjNamedFiles *files, const AjResolved *place);

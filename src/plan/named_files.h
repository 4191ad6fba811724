/*
 * Shows the jail the files that the user's agent settings name. It gets single files, read-only and
 * without their secrets, and never a directory of the user's own.
 */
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

typedef enum {
    AJ_NAMED_INSTRUCTIONS, /* text for the model, whose imports are followed */
    AJ_NAMED_RESOURCE,     /* a file that the agent loads, or a directory of packages */
    AJ_NAMED_ARGUMENT,     /* a word of a command */
    AJ_NAMED_BESIDE,       /* a script mentions it, and it is in that script's own directory */
    AJ_NAMED_IN_PASSING,   /* it may be an output, or what a hook forbids; only code is shown */
} AjNaming;

void aj_named_files_init(AjNamedFiles *files, AjPlan *plan);
void aj_named_files_clear(AjNamedFiles *files);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjNamedFiles, aj_named_files_clear)

/* Shows an absolute path and what it needs, or warns that it cannot. Returns whether it exists. */
gboolean aj_named_add(const AjNamer *namer, const char *path, AjNaming naming);

/* The same for a name that is relative to the real place of the file `from`. */
gboolean aj_named_add_relative(const AjNamer *namer, const AjResolved *from, const char *name,
                               AjNaming naming);

/* Gives the jail an empty directory of its own, so that a hook can write its log there. */
void aj_named_add_log_directory(const AjNamer *namer, const char *path);

/* Warns if a path starts with a variable that the jail does not get. */
void aj_namer_check_variable(const AjNamer *namer, const char *word);

/* Shows a program's installation and its interpreter. */
void aj_named_add_installation(const AjNamer *namer, const char *program);

/* Returns the namer for what the file at `place` names. It borrows the place. */
AjNamer aj_namer_enter(const AjNamer *namer, const AjResolved *place);

/* Has the helper read a file. Returns NULL if it cannot. */
GStrv aj_named_parse(const AjNamer *namer, const AjResolved *place, AjParseKind kind,
                     const char *const *arguments);

/* Adds a warning that starts with the namer's label. */
void aj_namer_warn(const AjNamer *namer, const char *format, ...) G_GNUC_PRINTF(2, 3);

/*
 * Shows the jail the files that the user's agent settings name. It gets single files, read-only and
 * without their secrets, and never a directory of the user's own.
 */
#pragma once

#include "plan/namer.h"

typedef enum {
    AJ_NAMED_INSTRUCTIONS, /* text for the model, whose imports are followed */
    AJ_NAMED_RESOURCE,     /* a file that the agent loads, or a directory of packages */
    AJ_NAMED_ARGUMENT,     /* a word of a command */
    AJ_NAMED_BESIDE,       /* a script mentions it, and it is in that script's own directory */
    AJ_NAMED_IN_PASSING,   /* it may be an output, or what a hook forbids; only code is shown */
} AjNaming;

/* Shows an absolute path and what it needs, or warns that it cannot. Returns whether it exists. */
gboolean aj_named_add(const AjNamer *namer, const char *path, AjNaming naming);

/* The same for a name that is relative to the real place of the file `from`. */
gboolean aj_named_add_relative(const AjNamer *namer, const AjResolved *from, const char *name,
                               AjNaming naming);

/* Gives the jail an empty directory of its own, so that a hook can write its log there. */
void aj_named_add_log_directory(const AjNamer *namer, const char *path);

/* Shows a program's installation and its interpreter. */
void aj_named_add_installation(const AjNamer *namer, const char *program);

/* Where the text of a profile comes from: built in, the user's own, or a file. */
#pragma once

#include "policy/context.h"

typedef struct {
    const char *name;
    const char *text;
} AjBuiltinProfile;

/* Generated from profiles/. It ends with a NULL name. */
extern const AjBuiltinProfile aj_builtin_profiles[];

typedef struct {
    char *label; /* the FILE of FILE:LINE */
    char *path;  /* absolute; NULL for a built-in profile */
    GString *text;
} AjSource;

/* Takes `label` and `text`. */
AjSource *aj_source_new(char *label, const char *path, GString *text);
void aj_source_free(AjSource *source);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjSource, aj_source_free)

/*
 * Reads the file at an absolute path. Reading a pipe can block, so one is accepted only if the user
 * `typed` the path. The error's code is ENOENT if the file does not exist.
 */
AjSource *aj_source_file(const char *path, gboolean typed, GError **error);

/*
 * Finds a file if `name` has a '/', otherwise the user's profile, otherwise the built-in one. A
 * file is relative to `includer`, which may be NULL. A user's profile that includes its own name
 * gets the built-in profile.
 */
AjSource *aj_source_find(const char *name, const AjSource *includer, const AjContext *context,
                         GError **error);

/* The names of all built-in and user profiles, sorted. */
GStrv aj_source_names(const AjContext *context);

/* The name of the program in the profile's own `command` line, or NULL. */
char *aj_source_program(const AjSource *source, const AjContext *context);

/*
 * On the command line, a profile also answers to its program's name. Returns the name of that
 * profile, or else `name`. Fails if two of the user's profiles run that program.
 */
const char *aj_source_resolve_name(const char *name, const AjContext *context, GError **error);

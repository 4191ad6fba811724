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

void aj_source_free(AjSource *source);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjSource, aj_source_free)

/*
 * `path` is absolute. Only one that the user `typed` may be a pipe, which would be waited for. The
 * error's code is ENOENT where there is no such file.
 */
AjSource *aj_source_file(const char *path, gboolean typed, GError **error);

/*
 * A file if `name` holds a '/', else the user's profile, else the built-in one. `includer` may be
 * NULL: a file is relative to it, and naming itself reaches the built-in profile that it replaces.
 */
AjSource *aj_source_find(const char *name, const AjSource *includer, const AjContext *context,
                         GError **error);

/* The names of all built-in and user profiles, sorted. */
GStrv aj_source_names(const AjContext *context);

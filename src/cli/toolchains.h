/* The toolchains that `init` knows, and how to learn which package registries each one uses. */
#pragma once

#include "policy/context.h"

typedef struct {
    const char *profile;
    const char *const *markers; /* files at the top of a package */
    const char *manager;        /* NULL where there is no registry */
    const char *script;         /* prints the registries' URLs, main one first, amid any text */
    const char *const *settings_files;
    const char *const *settings_variables;
    const char *url_variable; /* the variable that sets a mirror's URL; may be NULL */
} AjToolchain;

/* The array ends with a NULL profile. */
extern const AjToolchain aj_toolchains[];

/* Returns the first of these paths that shows the toolchain to be in use, or NULL. */
const char *aj_toolchain_find_marker(const AjToolchain *toolchain, const GPtrArray *files);

/*
 * Runs the package manager in a jail with no network, in an empty directory, so that the project's
 * files cannot influence it. It sees the user's settings only `with_settings`. User names and
 * passwords are removed from the URLs.
 */
GStrv aj_toolchain_ask_registries(const AjToolchain *toolchain, const AjContext *context,
                                  gboolean with_settings);

/* Review mode: the project, and its repository, as overlays that take all of the jail's changes. */
#pragma once

#include <glib.h>

/* Where one overlay keeps them. Both are real paths. */
typedef struct {
    char *upper;
    char *work;
} AjOverlayStorage;

/* A new, detached overlay on the directory `lower`, whose path is `root`. */
int aj_overlay_new(int lower, const char *root, const AjOverlayStorage *storage, GError **error);

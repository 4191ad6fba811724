/* Review mode mounts the project and its repository as overlays, which take the jail's changes. */
#pragma once

#include <glib.h>

/* The real paths of one overlay's upper and work directories. */
typedef struct {
    char *upper;
    char *work;
} AjOverlayStorage;

/* A new, detached overlay on the directory `lower`, whose path is `root`. */
int aj_overlay_new(int lower, const char *root, const AjOverlayStorage *storage, GError **error);

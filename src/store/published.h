/* A running jail's published ports, in RUN.ports, which can be read while it is suspended. */
#pragma once

#include "store/store.h"

typedef struct {
    guint16 host;
    guint16 jail;
} AjPublished;

/* An empty list removes the file. */
gboolean aj_published_write(const AjStore *store, const char *run, const GArray *ports,
                            GError **error);

/* An array of AjPublished, which may be empty. */
GArray *aj_published_read(const AjStore *store, const char *run);

void aj_published_remove(const AjStore *store, const char *run);

/* Doing one thing inside a running jail's namespaces, in a fresh child that the jail cannot see. */
#pragma once

#include <glib.h>

/* It has every capability there. It may give back one descriptor. */
typedef gboolean (*AjNamespaceFunc)(gconstpointer data, int *fd, GError **error);

/* Joins `namespace` and the user namespace that owns it. `fd` may be NULL. */
gboolean aj_run_in_namespace(int namespace, AjNamespaceFunc function, gconstpointer data, int *fd,
                             GError **error);

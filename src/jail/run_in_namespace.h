/* Runs one function in a short-lived child process, and returns its result. */
#pragma once

#include <glib.h>

/* Has every capability in the child's user namespace. It may pass one descriptor back in *fd. */
typedef gboolean (*AjNamespaceFunc)(gconstpointer data, int *fd, GError **error);

/*
 * The child joins `namespace`, which is a running jail's, and the user namespace that owns it. The
 * jail cannot see the child. `fd` may be NULL.
 */
gboolean aj_run_in_namespace(int namespace, AjNamespaceFunc function, gconstpointer data, int *fd,
                             GError **error);

/*
 * Like aj_run_in_namespace(), but the child joins only the user namespace. It shares the caller's
 * memory and descriptors, and the caller waits meanwhile, so `function` works as if it were called.
 */
gboolean aj_run_in_user_namespace(int namespace,
                                  gboolean (*function)(gpointer data, GError **error),
                                  gpointer data, GError **error);

/* The child gets the new namespaces in `flags` (CLONE_NEW*), or none if that is 0. */
gboolean aj_run_trial(int flags, gboolean (*trial)(GError **error), GError **error);

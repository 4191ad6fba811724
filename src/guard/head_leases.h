/*
 * Keeps programs outside the jail from using a git directory before it has been disarmed. Git opens
 * HEAD before it reads any setting or runs any hook, and a lease on that file makes it wait.
 */
#pragma once

#include <glib.h>

typedef struct AjHeadLeases AjHeadLeases;

/* Returns TRUE if the directory still needs its lease afterwards. */
typedef gboolean (*AjDisarmFunc)(const char *git_directory, gpointer data);

/*
 * `disarm` is called while a process that does not descend from `jail` waits for a HEAD, and when a
 * lease cannot be had.
 */
AjHeadLeases *aj_head_leases_new(pid_t jail, AjDisarmFunc disarm, gpointer data);

/* Disarms every directory first. */
void aj_head_leases_free(AjHeadLeases *leases);

/* Call this again when HEAD may have been replaced. */
void aj_head_leases_add(AjHeadLeases *leases, const char *git_directory);

gboolean aj_head_leases_contain(const AjHeadLeases *leases, const char *git_directory);

void aj_head_leases_disarm_all(AjHeadLeases *leases);

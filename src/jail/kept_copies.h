/*
 * The copies in a kept home, which both the host and the jail may have changed since the last
 * start. Beside the home, out of the jail's sight, bases/ has each original as it was last copied,
 * and set-aside/RUN/ has the jail's versions that could not be merged.
 */
#pragma once

#include "policy/policy.h"

typedef struct {
    const char *path; /* of the kept home */
    const char *run_id;
    GPtrArray *warnings; /* gets a line for each version that is set aside */
    const AjPolicy *policy;
    int directory;
} AjKeptHome;

gboolean aj_kept_copy_has_base(const AjKeptHome *home, const char *stored);

/* For a copy from before bases were kept, whose original has not changed since. */
gboolean aj_kept_copy_set_base(const AjKeptHome *home, const char *stored, int original);

/* Brings the original's changes into the copy, and keeps the jail's. Fails with errno. */
gboolean aj_kept_copy_update(const AjKeptHome *home, const char *stored, int original, mode_t mode,
                             gboolean was_copied);

/* Moves the copy out of the jail's sight. `why` follows its name in the warning. */
gboolean aj_kept_copy_set_aside(const AjKeptHome *home, const char *stored, const char *why);

/* Before a mount or a link is put at `stored`: sets aside what the jail has made there. */
void aj_kept_copy_make_room(const AjKeptHome *home, const char *stored, gboolean is_for_link);

/* Takes the copy out of the jail's home. If the jail has changed it, it is set aside. */
void aj_kept_copy_remove(const AjKeptHome *home, const char *stored);

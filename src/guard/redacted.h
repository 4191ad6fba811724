/*
 * Keeps each redacted file of a host directory in step with its mask, which is a file in the jail's
 * memory. The user's edits show in the mask, and the jail's go through write_back.h.
 */
#pragma once

#include "decide/decide.h"
#include "guard/directory_watch.h"
#include "plan/run_inputs.h"

typedef struct AjRedacted AjRedacted;

AjRedacted *aj_redacted_new(AjDecider *decider, const AjRunInputs *inputs);
void aj_redacted_free(AjRedacted *redacted);

/* Once the walls are built: fills the plan's masks. `memory` is AJ_HANDLE_MEMORY. */
gboolean aj_redacted_begin(AjRedacted *redacted, int memory, GError **error);

/* Makes and fills the source of a mask that is added during the run. It borrows `mount`. */
gboolean aj_redacted_add(AjRedacted *redacted, const AjMount *mount, GError **error);

/* For a later plan, before its `mounts` are made: fills the new masks, and lets go of the old. */
gboolean aj_redacted_follow(AjRedacted *redacted, const GPtrArray *mounts, GError **error);

/*
 * Watches the files and the masks for writes, and the files with secrets for being opened. Call it
 * again for new directories.
 */
void aj_redacted_watch(AjRedacted *redacted, AjDirectoryWatch *watch);

/* Whether a redacted file has this name in its directory. */
gboolean aj_redacted_has_name(const AjRedacted *redacted, const char *name);

/* Takes the name from AjWatchHandlers.changed. NULL looks at every file at once. */
void aj_redacted_note(AjRedacted *redacted, const char *name);

/* Returns the text in the mask at `path` if it holds placeholders, or NULL. */
const GString *aj_redacted_text(const AjRedacted *redacted, const char *path);

/* Once the jail is gone: writes its last edits, keeps those that cannot land, and reports. */
void aj_redacted_finish(AjRedacted *redacted);

/* Decides what a checkpoint leaves out. Whatever is in doubt is saved. */
#pragma once

#include "checkpoint/take.h"

enum {
    AJ_LARGE_FILE_BYTES = 256 << 20,
};

/* The first two are set by the caller, and the rest starts as zeros. */
typedef struct {
    AjCheckpointStore *store;
    const AjTakeRequest *request;
    GPtrArray *levels; /* the directories from the project down to the latest candidate */
    gboolean helper_has_failed;
} AjLeftOut;

void aj_left_out_clear(AjLeftOut *rules);

/* Whether a file of this name marks its directory as one that a tool rebuilds. */
gboolean aj_is_rebuilt_tag(const char *name);

/* `fd` is the directory at the real path. It is searched for a tag only if `may_have_tag`. */
gboolean aj_leaves_out_directory(AjLeftOut *rules, const char *path, int fd, gboolean may_have_tag);

/* For a file above AJ_LARGE_FILE_BYTES. */
gboolean aj_leaves_out_large_file(AjLeftOut *rules, const char *path);

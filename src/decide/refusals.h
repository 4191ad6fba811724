/* What a jail was refused, as `agentjail learn` collects it. */
#pragma once

#include "policy/rule.h"

typedef struct {
    AjSection section;
    const char *subject; /* a path is absolute, and no glob */
    AjVerdict verdict;   /* the one that would allow it */
    const char *program; /* may be NULL */
    const char *caution; /* why it gets a comment and no rule; else NULL */
    const char *detail;  /* may be NULL */
    gboolean is_glance;  /* of a path: the jail asked only whether it is there */
    gboolean is_directory;
    AjVerdict guard; /* of a path with a caution: see AjWarning */
} AjRefusal;

typedef struct {
    GPtrArray *all; /* AjRefusal, in order, with texts of their own */
    GHashTable *seen;
    GHashTable *made; /* the real paths at which the jail made something private */
    GStringChunk *texts;
    gboolean has_overflowed;
} AjRefusals;

AjRefusals *aj_refusals_new(void);
void aj_refusals_free(AjRefusals *refusals);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjRefusals, aj_refusals_free)

/* It is copied, unless it is a repeat. `wants` may be NULL. */
void aj_refusals_add(AjRefusals *refusals, const AjRefusal *want);

/* The same for what `rule`, which may be NULL, has refused. A `deny` is not talked out of. */
void aj_refusals_add_refused(AjRefusals *refusals, const AjRefusal *want, const AjRule *rule);

/* A program that misses a cache and then makes one does not need the host's. */
void aj_refusals_note_made(AjRefusals *refusals, const char *path);

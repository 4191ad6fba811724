/* What a jail was refused, as `agentjail learn` collects it. */
#pragma once

#include "policy/rule.h"

typedef struct {
    AjSection section;
    const char *subject;   /* a path is absolute, and is not a glob */
    AjVerdict verdict;     /* the verdict that would allow it */
    AjVerdict restriction; /* only for a path: see AjWarning */
    const char *program;   /* may be NULL */
    const char *warning;   /* if set, learn prints this comment in place of a rule */
    const char *detail;    /* may be NULL */
    /* Only for a path. */
    gboolean is_probe; /* the jail asked only whether the path exists */
    gboolean is_directory;
} AjRefusal;

typedef struct {
    GPtrArray *all; /* AjRefusal, in order; the strings are in `texts` */
    GHashTable *seen;
    GHashTable *created; /* the real paths at which the jail created a private file */
    GStringChunk *texts;
    gboolean has_overflowed;
} AjRefusals;

AjRefusals *aj_refusals_new(void);
void aj_refusals_free(AjRefusals *refusals);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjRefusals, aj_refusals_free)

/* Adds a copy, unless it is a repeat. If `rule` is an explicit deny, that becomes the warning. */
void aj_refusals_add(AjRefusals *refusals, const AjRefusal *refusal, const AjRule *rule);

/* Notes a file that the jail created. A program that makes its own cache needs no grant. */
void aj_refusals_note_created(AjRefusals *refusals, const char *path);

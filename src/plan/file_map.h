/* The [filesystem] rules applied to this machine: one verdict for each real path. */
#pragma once

#include "git/repository.h"
#include "plan/resolve.h"
#include "policy/policy.h"

typedef struct {
    char *named; /* the path as its rule has it */
    AjResolved place;
    const AjRule *rule;
    AjVerdict verdict;     /* the rule's, unless an untrusted link took its power to grant */
    gboolean mask_only;    /* it may narrow what is visible anyway, and never shows anything */
    const char *scratch;   /* for scratch: the name of the directory that stands here */
    gboolean seals;        /* it is masked even where nothing of the host's would show */
    gboolean is_untracked; /* it is hidden because git does not track it */
    const char *text;      /* for a file of the jail's own: its content */
} AjGrant;

/* What earlier jails could write. */
typedef struct {
    /* Since when, in nanoseconds, at or above a real path; G_MAXINT64 for never. */
    gint64 (*writable_since)(const char *path, gconstpointer data);
    /* Whether a file was ever hidden for not being tracked. */
    gboolean (*was_untracked)(const char *path, gconstpointer data);
    gconstpointer data;
} AjWriteHistory;

typedef struct {
    AjWriteHistory history;
    AjResolver *resolver;
    char *home;            /* a real path */
    GPtrArray *candidates; /* every AjGrant, winner or not */
    GHashTable *winners;   /* real path → AjGrant */
    GHashTable *writable;  /* the real paths under which this jail can make links */
    GPtrArray *implied_rules;
    GPtrArray *warnings;
    GStringChunk *texts;
} AjFileMap;

/* The map borrows `resolver` and `warnings`, which it needs only while grants are added. */
AjFileMap *aj_file_map_new(AjResolver *resolver, const char *home, AjWriteHistory history,
                           GPtrArray *warnings);
void aj_file_map_free(AjFileMap *map);

/* Adds a grant that no profile wrote; any rule for the same path beats it, unless it overrides. */
AjGrant *aj_file_map_imply(AjFileMap *map, const char *path, AjVerdict verdict, gboolean overrides,
                           const char *reason);

/* Adds the policy's rules, and picks the winners. */
gboolean aj_file_map_settle(AjFileMap *map, const AjPolicy *policy, const AjRepository *repository,
                            GError **error);

/* After that: lets the jail read a path too, unless a rule says otherwise. */
void aj_file_map_offer(AjFileMap *map, const char *path, const char *reason);

/* Or gives it `text` where it would see nothing. */
void aj_file_map_offer_text(AjFileMap *map, const char *path, const char *text, const char *reason);

/* Or makes a directory that it does not see read-only, so that a write there is not lost unseen. */
void aj_file_map_seal(AjFileMap *map, const char *real, const char *reason);

/* Or gives it `text` in place of a file that it could write. */
void aj_file_map_cover(AjFileMap *map, const char *path, const char *text, const char *reason);

/* Or gives a path under a writable grant one of its own. */
void aj_file_map_single_out(AjFileMap *map, const char *real, const char *reason);

/* The winner at or above a real path, or NULL. */
const AjGrant *aj_file_map_lookup(const AjFileMap *map, const char *real);

/* Whether this or an earlier jail could have made what is at a real path, with that ctime. */
gboolean aj_file_map_is_tainted(const AjFileMap *map, const char *real, gint64 changed);

/* The first link on the way that a jail could have made, or NULL. */
const AjLink *aj_file_map_untrusted_link(const AjFileMap *map, const AjResolved *place);

/* Whether the jail sees the host's own file under this grant, which may be NULL. */
gboolean aj_grant_shows_host(const AjGrant *grant);

/* The [filesystem] rules applied to this machine: one verdict for each real path. */
#pragma once

#include "git/repository.h"
#include "plan/resolve.h"
#include "policy/policy.h"

typedef struct {
    char *named; /* the path as the rule spells it */
    AjResolved place;
    const AjRule *rule;
    AjVerdict verdict;       /* the rule's verdict, or a weaker one if a link is untrusted */
    gboolean mask_only;      /* it can restrict a visible path, but never makes one visible */
    const char *scratch;     /* for a scratch directory: the name of its source */
    gboolean seals;          /* it is masked even where no host file is visible */
    gboolean is_login;       /* its verdict is SYNC, but the jail's copy holds placeholders */
    gboolean is_untracked;   /* it is masked because git does not track it */
    gboolean takes_edits;    /* it is redacted, and nothing else forbids the jail to edit it */
    gboolean pins_links;     /* the links on its way stay in place, although it has no verdict */
    gboolean precedes_rules; /* it is implied whatever the rules are */
    gboolean is_carried;     /* a later plan has it from the plan before */
    gboolean is_derived;     /* it comes from the user's set-up: see derived.h */
    gboolean lends_nothing;  /* it is redacted, and only the user's rules send its secrets */
    const char *text;        /* the content of a file that agentjail generates */
    const char *format;      /* of a file with secrets whose name may not tell it, or NULL */
} AjGrant;

/* Tells the planner what earlier jails could write. */
typedef struct {
    /* Since when a jail could write a real path, in nanoseconds; G_MAXINT64 for never. */
    gint64 (*writable_since)(const char *path, gconstpointer data);
    /* Whether a file was ever hidden for not being tracked. */
    gboolean (*was_untracked)(const char *path, gconstpointer data);
    /* Whether an earlier run recorded this item of AjFileMap.borrowed. */
    gboolean (*was_borrowed)(const char *record, gconstpointer data);
    gconstpointer data;
} AjWriteHistory;

typedef enum {
    AJ_AREA_CHANGED = 1,
    AJ_AREA_CARRIED,
} AjArea;

typedef struct {
    AjWriteHistory history;
    AjResolver *resolver;
    char *home;                /* a real path */
    GPtrArray *candidates;     /* every AjGrant, whether or not it takes effect */
    GHashTable *winners;       /* real path → the AjGrant that takes effect there */
    GHashTable *writable;      /* the real paths under which this jail can make links */
    GPtrArray *repositories;   /* each .git directory that the search for secrets has passed */
    GHashTable *installations; /* the set of real paths of those that were offered */
    GPtrArray *borrowed;       /* "FILE\nOBJECTS" for each of git's alternates that is granted */
    GPtrArray *implied_rules;  /* with those for variables, in the start's map */
    const char *checkout;      /* the plan's, if the project is only a part of it */
    GHashTable *tracked;       /* the index of `checkout`, as from aj_index_find(), or NULL */
    GPtrArray *warnings;
    GStringChunk *texts;
    /* In a later plan: real path → the AjArea at and beneath it. Elsewhere grants are carried. */
    GHashTable *changed;
} AjFileMap;

/* The map borrows `resolver` and `warnings`, which it needs only while grants are added. */
AjFileMap *aj_file_map_new(AjResolver *resolver, const char *home, AjWriteHistory history,
                           GPtrArray *warnings);
void aj_file_map_free(AjFileMap *map);

/* Adds a candidate for a path that a rule names. */
AjGrant *aj_file_map_add(AjFileMap *map, const char *path, const AjRule *rule);

/* Adds a grant that no profile names. Unless it `overrides`, any rule for its path beats it. */
AjGrant *aj_file_map_imply(AjFileMap *map, const char *path, AjVerdict verdict, gboolean overrides,
                           const char *reason);

/* Whether a real path is planned afresh. At the start, every path is. */
gboolean aj_file_map_plans(const AjFileMap *map, const char *real);

/* Copies the grants of `old` for the paths that are not planned afresh. */
void aj_file_map_carry_over(AjFileMap *map, const AjFileMap *old);

/* Removes every other grant for such a path. */
void aj_file_map_drop_unplanned(AjFileMap *map);

/* Makes a candidate the one that takes effect at its path, if that is planned afresh. */
void aj_file_map_impose(AjFileMap *map, AjGrant *grant);

/* Once the rules are applied: lets the jail read `path` too, unless a rule says otherwise. */
void aj_file_map_offer(AjFileMap *map, const char *path, const char *reason);

/* Like aj_file_map_offer(), but the jail reads `text` unless it already sees the host's file. */
void aj_file_map_offer_text(AjFileMap *map, const char *path, const char *text, const char *reason);

/* Makes an invisible directory read-only, so that a write there fails and is not silently lost. */
void aj_file_map_seal(AjFileMap *map, const char *real, const char *reason);

/* Gives a path under a writable grant its own grant, so that it can have its own mount. */
void aj_file_map_split_grant(AjFileMap *map, const char *real, const char *reason);

/* Whether some file strictly beneath a real path has a stricter verdict than this. */
gboolean aj_file_map_restricts_beneath(const AjFileMap *map, const char *real, AjVerdict verdict);

/* Returns the grant that takes effect at or above a real path, or NULL. */
const AjGrant *aj_file_map_lookup(const AjFileMap *map, const char *real);

/* Whether this jail can write at a real path. */
gboolean aj_file_map_is_writable(const AjFileMap *map, const char *real);

/*
 * Whether this or an earlier jail could have written the file at `real`, whose ctime is `changed`.
 */
gboolean aj_file_map_is_tainted(const AjFileMap *map, const char *real, gint64 changed);

/* Returns the first link on the way to `place` that a jail could have made, or NULL. */
const AjLink *aj_file_map_untrusted_link(const AjFileMap *map, const AjResolved *place);

/* Whether the jail sees the host's own file under this grant, which may be NULL. */
gboolean aj_grant_shows_host(const AjGrant *grant);

/* Whether the verdict gives the jail a copy of its own of a host file. */
gboolean aj_verdict_copies(AjVerdict verdict);

/* The one path by which a running jail's rules change: a new policy, a new plan, then the walls. */
#pragma once

#include "decide/decide.h"

/* Makes every module match the run's plan, which has just replaced `old`. */
typedef gboolean (*AjFollowPlan)(gpointer data, const AjPlan *old, GError **error);

typedef struct {
    AjFollowPlan follow;
    void (*end_jail)(gpointer data); /* for when the walls match neither plan */
    /* Whether something that `revoked` names is still open because of an answer. */
    gboolean (*is_in_use)(gpointer data, const AjRule *revoked);
    gpointer data;
} AjGrantHooks;

/* It replaces run->plan. Free it last, since that puts the start's plan back. */
AjGrants *aj_grants_new(AjRunContext *run, AjDecider *decider, const AjGrantHooks *hooks);
void aj_grants_free(AjGrants *grants);

typedef struct {
    const char *by;  /* for the log, as in AjAnswer */
    gboolean always; /* keep the rules for this repository too */
    /* Sees the new plan before anything changes, and may refuse it. May be NULL. */
    gboolean (*check)(const AjPlan *plan, gconstpointer data, GError **error);
    gconstpointer data;
} AjGrantTerms;

/*
 * Puts all of `rules` in force, or none. They come from aj_read_grant(), and are copied. What the
 * user should be told, such as a warning, is then in the new plan's `warnings`.
 */
gboolean aj_grants_add(AjGrants *grants, const GPtrArray *rules, const AjGrantTerms *terms,
                       GError **error);

/* Takes back grants and answers. The error's code is ESRCH if `rule` names none. */
gboolean aj_grants_revoke(AjGrants *grants, const AjRule *rule, GError **error);

/* Fails as aj_grants_add() would in planning, and changes nothing. */
gboolean aj_grants_try(const AjGrants *grants, const GPtrArray *rules, const AjGrantTerms *terms,
                       GError **error);

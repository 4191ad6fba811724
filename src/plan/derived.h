/*
 * Grants that come from the user's own set-up, and not from a rule. They are read-only, and are
 * offered once the rules are applied, so that every rule beats them.
 */
#pragma once

#include "plan/plan.h"

/* FALSE under derive-grants = off. Callers check it; the other functions here do not. */
gboolean aj_derived_is_on(const AjPlan *plan);

/* Whether the jail can read the file at an absolute path, or its own copy of it. */
gboolean aj_derived_is_visible(const AjPlan *plan, const char *path);

/* Whether a line of a profile, or an option, shows the host's own file at a real path. */
gboolean aj_derived_is_shown_by_rule(const AjPlan *plan, const char *real);

/* Whether a grant, which may be NULL, keeps its path out of the jail on purpose. */
gboolean aj_grant_withholds(const AjGrant *grant);

/* Whether a place exists, and no jail could have written it or a link on the way to it. */
gboolean aj_derived_is_trusted(const AjPlan *plan, const AjResolved *place);

/*
 * Lets the jail read a file or a directory, unless a rule withholds it or it is as wide as the home
 * or ~/.local. Returns whether the jail can now read it. `reason` must be a constant.
 */
gboolean aj_derived_offer(AjPlan *plan, const char *path, const char *reason);

/* Like aj_derived_offer(), but the jail reads `text`, unless it already sees the host's file. */
void aj_derived_offer_text(AjPlan *plan, const char *path, const char *text, const char *reason);

/*
 * Gives the jail a file with placeholders that go to no host. A directory is hidden instead.
 * `format` is as for aj_redact().
 */
void aj_derived_offer_redacted(AjPlan *plan, const char *path, const char *format,
                               const char *reason);

/* Keeps an invisible path out of later offers, and lets `why` give the reason. */
void aj_derived_withhold(AjPlan *plan, const char *path, const char *reason);

/* Whether a real directory holds files of all kinds, as the home, ~/.local and ~/Documents do. */
gboolean aj_derived_is_personal(const AjPlan *plan, const char *real);

/* Whether it is such a directory, or holds the project. */
gboolean aj_derived_is_shared(const AjPlan *plan, const char *real);

/* Returns a variable as the jail gets it, but the user's own value if the project's file sets it.
 */
const char *aj_derived_getenv(const AjPlan *plan, const char *name);

/* Returns the paths that the globs of a setting match. Relative ones start from `base`. */
GPtrArray *aj_derived_expand(const AjPlan *plan, AjSetting setting, const char *base);

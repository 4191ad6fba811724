/*
 * Lets the jail run a program of the user's: the file, the links on the way, its installation, and
 * in the same way its interpreter and the programs that it starts by their paths.
 */
#pragma once

#include "plan/plan.h"

/*
 * Returns the path of the program `name`, or NULL. A name without a slash is searched for in the
 * colon-separated `search_path`, or in the jail's PATH if that is NULL.
 */
char *aj_program_find(const AjPlan *plan, const char *name, const char *search_path);

/*
 * Offers the program or script at an absolute path, and returns whether the jail can now read it.
 * It cannot if a rule withholds it, if a jail could have written it, or if it is a script that
 * seems to hold a secret. `reason` must be a constant.
 */
gboolean aj_program_offer(AjPlan *plan, const char *path, const char *reason);

/* Like aj_program_offer(), for a hook or a text beside it. A secret in it becomes a placeholder. */
void aj_program_offer_redacted(AjPlan *plan, const char *path, const char *reason);

/* Offers the programs that a shell command names by their paths. */
void aj_program_offer_named(AjPlan *plan, const char *command, const char *reason);

/* Like aj_program_offer(), for the command. The user has named it, so only a rule withholds it. */
void aj_program_offer_command(AjPlan *plan, const char *path, const char *search_path);

/* Whether a real path is a compiled program or a #! script, and not merely marked as executable. */
gboolean aj_program_is_one(const char *real);

/* Whether a script types a password into a command. With `or_key`, any random word counts too. */
gboolean aj_program_has_bare_secret(const AjResolved *script, gboolean or_key);

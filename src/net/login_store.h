/* Where the tokens that a server has given out go, and what the user is told of it. */
#pragma once

#include "decide/decide.h"
#include "secrets/logins.h"

/* Fails if new tokens could not be stored, so that the old ones are not spent. */
gboolean aj_login_store_check(const AjLoginFile *file, GError **error);

/* Whether the run has a key or a login already, which a new `login` could displace. */
gboolean aj_login_store_has_rival(const AjLogins *logins, const AjPlan *plan, GStrv login);

/*
 * Puts the helper's `tokens`, which may be NULL, into the login that was refreshed. If `is_new`, it
 * keeps them as a login like it. Returns NULL, and warns, if that fails.
 */
const AjLogin *aj_login_store(AjLogins *logins, AjDecider *decider, GStrv login, gboolean is_new,
                              GStrv tokens);

/* Saves `text`, which may hold the only valid tokens, where no jail can read it, and warns. */
void aj_login_store_aside(const AjLogins *logins, AjDecider *decider, GStrv login, const char *why,
                          const char *text);

/* Says what to do if the agent or its service differs from what the profile describes. */
void aj_login_store_note_refusal(const AjLogins *logins, AjDecider *decider, GStrv login);

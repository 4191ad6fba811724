/* The locks that an agent takes before a refresh, so that no refresh token is sent twice. */
#pragma once

#include "secrets/logins.h"

typedef struct AjLoginLocks AjLoginLocks;

/* Takes all of the login's locks without waiting. Returns NULL if somebody holds one. */
AjLoginLocks *aj_login_locks_try(const AjLogin *login);

/* Call at least once a second. Agents break a lock directory whose time stands still. */
void aj_login_locks_touch(const AjLoginLocks *locks);

void aj_login_locks_free(AjLoginLocks *locks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjLoginLocks, aj_login_locks_free)

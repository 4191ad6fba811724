/* The jail's copies of the files that `login` rules name. Nothing in them reaches the host's. */
#pragma once

#include "decide/summary.h"
#include "secrets/logins.h"

/*
 * Brings what has changed outside into the copies in the private `directory`. A login that was
 * made in the jail stays, and so does an entry of the jail's own that the host's file lacks.
 */
void aj_login_copies_update(AjLogins *logins, int directory, AjSummary *summary);

/* Once the jail has ended: forgets the logins that it has logged out of, and tells of the rest. */
void aj_login_copies_finish(AjLogins *logins, int directory, AjSummary *summary);

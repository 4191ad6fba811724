/*
 * A jail's user namespace knows one user and one group. The kernel refuses any other id with
 * EINVAL, where programs expect EPERM, and lists the user's other groups as 65534. This filter
 * gives the answers that a user with no other groups gets. It is not a wall.
 */
#pragma once

#include <glib.h>
#include <linux/seccomp.h>
#include <sys/types.h>

#include "policy/policy.h"

/*
 * Returns the instructions to put before a jail's guards, to which they pass all other calls. With
 * `reports`, a call that might have succeeded outside goes to the supervisor.
 */
GString *aj_id_filter_build(const AjPolicy *policy, gboolean reports);

/* If the filter refuses this call, returns its name, and sets whether it would succeed outside. */
const char *aj_id_filter_find_refused(const AjPolicy *policy, const struct seccomp_data *call,
                                      gboolean *works_outside);

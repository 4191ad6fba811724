/* The file capabilities of agentjail-attach. */
#pragma once

#include <glib.h>

/* Its path, or an error with the cure where it is missing, or has not been given them. */
char *aj_privilege_find_helper(GError **error);

/* Its path, whether or not it has them. */
char *aj_privilege_locate_helper(GError **error);

gboolean aj_privilege_is_granted(const char *helper);
gboolean aj_privilege_has_any(const char *helper);

/* These two need root. The first refuses a file that anyone else could change. */
gboolean aj_privilege_grant(const char *helper, GError **error);
gboolean aj_privilege_revoke(const char *helper, GError **error);

/* What aj_privilege_grant() would refuse. */
gboolean aj_privilege_check_installation(const char *helper, GError **error);

/* The file capabilities of agentjail-attach. */
#pragma once

#include <glib.h>

/* The path of the helper. Fails, naming the cure, if it is missing or lacks its capabilities. */
char *aj_privilege_find_helper(GError **error);

/* The path of the helper, with or without its capabilities. */
char *aj_privilege_locate_helper(GError **error);

gboolean aj_privilege_is_granted(const char *helper);
gboolean aj_privilege_has_any(const char *helper);

/* Both need root. Granting refuses a file that anyone but root could replace. */
gboolean aj_privilege_grant(const char *helper, GError **error);
gboolean aj_privilege_revoke(const char *helper, GError **error);

/* Fails if aj_privilege_grant() would refuse the file. Changes nothing. */
gboolean aj_privilege_check_installation(const char *helper, GError **error);

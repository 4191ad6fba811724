/* The AppArmor profile that lets agentjail use user namespaces, on Ubuntu 24.04 and later. */
#pragma once

#include <glib.h>

#define AJ_APPARMOR_PROFILE "/etc/apparmor.d/agentjail"

/* Whether this machine's apparmor_parser knows the userns rule. */
gboolean aj_apparmor_is_supported(void);

gboolean aj_apparmor_is_installed(void);
gboolean aj_apparmor_is_current(const char *executable);

/* Installing and removing need root. */
gboolean aj_apparmor_install(const char *executable, GError **error);
gboolean aj_apparmor_remove(GError **error);

/* The host's /etc/hosts. A name that it gives a loopback address keeps that in the jail. */
#pragma once

#include "policy/policy.h"

/* The text of the jail's /etc/hosts. Every other name must go through the DNS stub. */
char *aj_hosts_file_for_jail(const AjPolicy *policy);

/* Finds a normalised name in the file as it is now. Of several addresses, prefers one family. */
gboolean aj_hosts_file_find(const char *name, gboolean prefers_v6, AjAddress *address);
gboolean aj_hosts_text_find(const char *text, const char *name, gboolean prefers_v6,
                            AjAddress *address);

/* Whether the jail gets this address for the name, in place of a synthetic one or a refusal. */
gboolean aj_hosts_file_applies(const AjPolicy *policy, const char *name, const AjAddress *address);

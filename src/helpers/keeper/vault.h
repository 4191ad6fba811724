/* The secrets, and the roots that servers are verified against. It does not change once open. */
#pragma once

#include <gnutls/gnutls.h>

#include "helpers/keeper/request_policy.h"

gboolean aj_vault_open(int fd, GError **error);

const char *const *aj_vault_domains(void);

/* They are parsed at the first call. NULL where that fails. */
gnutls_certificate_credentials_t aj_vault_roots(void);

/* `secrets` has a bit for each one that may be put in. */
void aj_vault_authorize(AjRequest *request, guint64 secrets);

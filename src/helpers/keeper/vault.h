/* The secrets, and the root certificates for verifying servers. Read-only once opened. */
#pragma once

#include <gnutls/gnutls.h>

#include "helpers/keeper/request_policy.h"

gboolean aj_vault_open(int fd, GError **error);

const char *const *aj_vault_domains(void);

/* The roots, which are parsed at the first call. NULL if that fails. */
gnutls_certificate_credentials_t aj_vault_roots(void);

/* Swaps placeholders for their secrets. `secrets` has a bit for each one that the host may get. */
void aj_vault_authorize(AjHttpRequest *request, guint64 secrets);

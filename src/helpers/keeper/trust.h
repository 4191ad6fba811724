/* The root certificates for verifying servers, and the CA's hosts. Read-only once opened. */
#pragma once

#include <glib.h>
#include <gnutls/gnutls.h>

gboolean aj_trust_open(int fd, GError **error);

const char *const *aj_trust_domains(void);

/* The roots for `host`, which are parsed when first needed. NULL if that fails. */
gnutls_certificate_credentials_t aj_trust_roots(const char *host);

/* The root certificates for verifying servers. Read-only once opened. */
#pragma once

#include <glib.h>
#include <gnutls/gnutls.h>

gboolean aj_trust_open(int fd, GError **error);

/*
 * Adds those roots for `host` that name the issuer of `certificate`, which is in DER. Parsing all
 * of a system's roots would take megabytes.
 */
void aj_trust_add_roots(gnutls_certificate_credentials_t credentials, const char *host,
                        const gnutls_datum_t *certificate);

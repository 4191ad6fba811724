/* The certificate authority of one run, which can vouch only for the kept hosts. */
#pragma once

#include <glib.h>
#include <gnutls/gnutls.h>

/* Reads it from `fd`, or where that is empty makes it and writes it there. */
gboolean aj_authority_open(int fd, const char *const *domains, GError **error);

/* A fresh certificate for `host`, or NULL. Any thread may ask. */
gnutls_certificate_credentials_t aj_authority_issue(const char *host);

/*
 * The CA of one run, which only its jail trusts. It has no name constraints, since a grant can add
 * any host after the jail's programs have read their certificates.
 */
#pragma once

#include <glib.h>
#include <gnutls/gnutls.h>

/* Reads the CA from `fd`. If that file is empty, makes a CA and writes it there. */
gboolean aj_authority_open(int fd, GError **error);

/* Makes a certificate for `host`, or returns NULL. This is thread-safe. */
gnutls_certificate_credentials_t aj_authority_issue(const char *host);

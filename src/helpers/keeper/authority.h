/* The CA of one run. Name constraints limit it to the hosts of [secrets] and [http]. */
#pragma once

#include <glib.h>
#include <gnutls/gnutls.h>

/* Reads the CA from `fd`. If that file is empty, makes a CA and writes it there. */
gboolean aj_authority_open(int fd, const char *const *domains, GError **error);

/* Makes a certificate for `host`, or returns NULL. This is thread-safe. */
gnutls_certificate_credentials_t aj_authority_issue(const char *host);

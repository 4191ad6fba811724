/* Host names, normalised in the same way for rules, the DNS stub and the server-name check. */
#pragma once

#include <glib.h>

/*
 * Lower case, without the trailing dot. NULL if it is not a name: a byte other than ASCII letters,
 * digits, '-', '_' and '.', a bad length, or a last label that a resolver would take for a number.
 */
char *aj_hostname_normalize(const char *text, gsize length);

/* Whether `name` is a subdomain of `domain`, and not `domain` itself. */
gboolean aj_hostname_is_under(const char *name, const char *domain);

/* "localhost" and its two addresses, and then NULL. */
extern const char *const aj_localhost_spellings[];

/* Whether two normalised names or addresses are equal, or both spell localhost. */
gboolean aj_hostname_is_same(const char *a, const char *b);

#include "helpers/keeper/trust.h"

#include <sys/mman.h>
#include <unistd.h>

#include "common/error.h"
#include "protocol/keeper_protocol.h"

static const char *roots_text;
static const char **domains;

gboolean aj_trust_open(int fd, GError **error)
{
    static GVariant *trust; /* The static strings above point into it. */
    off_t size = lseek(fd, 0, SEEK_END);
    void *bytes = size < 0 ? MAP_FAILED : mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

    if (bytes == MAP_FAILED)
        return aj_fail_errno(error, "the keeper cannot read the trusted certificates");

    trust = g_variant_new_from_data(G_VARIANT_TYPE(AJ_KEEPER_TRUST_TYPE), bytes, size, FALSE, NULL,
                                    NULL);
    g_variant_get(trust, "(&s^a&s)", &roots_text, &domains);
    return TRUE;
}

const char *const *aj_trust_domains(void)
{
    return domains;
}

static gpointer load_roots(gpointer unused)
{
    static const char end_mark[] = "-----END CERTIFICATE-----";
    gnutls_certificate_credentials_t roots = NULL;

    (void)unused;
    if (gnutls_certificate_allocate_credentials(&roots) < 0)
        return NULL;
    /* Add them one by one, since GnuTLS rejects a whole bundle if it cannot parse one. */
    for (const char *start = roots_text, *end; (end = strstr(start, end_mark)) != NULL;
         start = end) {
        end += strlen(end_mark);
        gnutls_certificate_set_x509_trust_mem(
            roots, &(gnutls_datum_t){ (guint8 *)start, end - start }, GNUTLS_X509_FMT_PEM);
    }
    return roots;
}

gnutls_certificate_credentials_t aj_trust_roots(void)
{
    static GOnce once = G_ONCE_INIT;

    return g_once(&once, load_roots, NULL);
}

#include "helpers/keeper/trust.h"

#include <gnutls/x509.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/error.h"

typedef struct {
    const char *hosts; /* a glob */
    guint8 *der;
    gsize size;
} Root;

static const char *roots_text;

gboolean aj_trust_open(int fd, GError **error)
{
    off_t size = lseek(fd, 0, SEEK_END);
    void *bytes = size < 0 ? MAP_FAILED : mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

    if (bytes == MAP_FAILED)
        return aj_fail_errno(error, "the keeper cannot read the trusted certificates");

    roots_text = bytes;
    return TRUE;
}

/* The text's format is in plan/trust_files.h. The list is never freed. */
static gpointer decode_roots(G_GNUC_UNUSED gpointer unused)
{
    GArray *roots = g_array_new(FALSE, FALSE, sizeof(Root));
    g_auto(GStrv) parts = g_strsplit(roots_text, "\f", -1);

    for (char **part = parts; *part != NULL; part++) {
        g_autofree char *hosts = g_strndup(*part, strcspn(*part, "\n"));
        g_auto(GStrv) pieces = g_strsplit(*part + strlen(hosts), "-----", -1);

        /* Each certificate makes four pieces: a gap, BEGIN, its base64, and END. */
        for (guint i = 2, count = g_strv_length(pieces); i < count; i += 4) {
            Root root = { g_intern_string(hosts), NULL, 0 };

            root.der = g_base64_decode(pieces[i], &root.size);
            g_array_append_val(roots, root);
        }
    }
    return roots;
}

static void add_roots_with_name(gnutls_certificate_credentials_t credentials, const char *host,
                                gnutls_datum_t name)
{
    static GOnce once = G_ONCE_INIT;
    const GArray *roots = g_once(&once, decode_roots, NULL);

    for (guint i = 0; i < roots->len; i++) {
        const Root *root = &g_array_index(roots, Root, i);

        if (root->size > 0 && memmem(root->der, root->size, name.data, name.size) != NULL &&
            g_pattern_match_simple(root->hosts, host))
            gnutls_certificate_set_x509_trust_mem(
                credentials, &(gnutls_datum_t){ root->der, (unsigned)root->size },
                GNUTLS_X509_FMT_DER);
    }
}

void aj_trust_add_roots(gnutls_certificate_credentials_t credentials, const char *host,
                        const gnutls_datum_t *certificate)
{
    gnutls_x509_crt_t parsed = NULL;
    gnutls_datum_t issuer = { 0 };

    if (gnutls_x509_crt_init(&parsed) >= 0 &&
        gnutls_x509_crt_import(parsed, certificate, GNUTLS_X509_FMT_DER) >= 0 &&
        gnutls_x509_crt_get_raw_issuer_dn(parsed, &issuer) >= 0)
        add_roots_with_name(credentials, host, issuer);
    gnutls_free(issuer.data);
    g_clear_pointer(&parsed, gnutls_x509_crt_deinit);
}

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

static gboolean is_for_host(const char *part, const char *host)
{
    g_autofree char *hosts = g_strndup(part, strcspn(part, "\n"));

    return g_pattern_match_simple(hosts, host);
}

/* Adds them one by one, since GnuTLS rejects a whole bundle if it cannot parse one. */
static void add_roots(gnutls_certificate_credentials_t roots, const char *start)
{
    static const char end_mark[] = "-----END CERTIFICATE-----";

    for (const char *end; (end = strstr(start, end_mark)) != NULL; start = end) {
        end += strlen(end_mark);
        gnutls_certificate_set_x509_trust_mem(
            roots, &(gnutls_datum_t){ (guint8 *)start, end - start }, GNUTLS_X509_FMT_PEM);
    }
}

gnutls_certificate_credentials_t aj_trust_roots(const char *host)
{
    static GMutex lock;
    static GStrv parts;        /* see plan/trust_files.h */
    static GHashTable *loaded; /* a '+' or '-' for each part → those roots */
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    g_autoptr(GString) choice = g_string_new(NULL);

    if (parts == NULL) {
        parts = g_strsplit(roots_text, "\f", -1);
        loaded = g_hash_table_new(g_str_hash, g_str_equal);
    }
    for (char **part = parts; *part != NULL; part++)
        g_string_append_c(choice, is_for_host(*part, host) ? '+' : '-');

    gnutls_certificate_credentials_t roots = g_hash_table_lookup(loaded, choice->str);
    if (roots != NULL || gnutls_certificate_allocate_credentials(&roots) < 0)
        return roots;
    for (gsize i = 0; parts[i] != NULL; i++)
        if (choice->str[i] == '+')
            add_roots(roots, parts[i]);
    g_hash_table_insert(loaded, g_strdup(choice->str), roots);
    return roots;
}

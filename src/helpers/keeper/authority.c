#include "helpers/keeper/authority.h"

#include <gnutls/crypto.h>
#include <gnutls/x509.h>
#include <unistd.h>

#include "common/address.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/hostname.h"
#include "protocol/keeper_protocol.h"

static const time_t day = 86400;

static gnutls_x509_crt_t authority;
static gnutls_x509_privkey_t authority_key;
static gnutls_x509_privkey_t server_key;

static gboolean make_key(gnutls_x509_privkey_t key)
{
    return gnutls_x509_privkey_generate(key, GNUTLS_PK_ECDSA,
                                        GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0) >= 0;
}

static gboolean begin_certificate(gnutls_x509_crt_t certificate, gnutls_x509_privkey_t key,
                                  const char *name, gboolean is_authority)
{
    guint8 serial[16];
    guint8 id[64];
    gsize id_size = sizeof id;

    if (gnutls_rnd(GNUTLS_RND_NONCE, serial, sizeof serial) < 0)
        return FALSE;
    serial[0] = 1; /* A serial number must be positive, with no leading zero. */

    return gnutls_x509_crt_set_version(certificate, 3) >= 0 &&
           gnutls_x509_crt_set_serial(certificate, serial, sizeof serial) >= 0 &&
           gnutls_x509_crt_set_activation_time(certificate, time(NULL) - day) >= 0 &&
           gnutls_x509_crt_set_expiration_time(certificate, time(NULL) + 365 * day) >= 0 &&
           gnutls_x509_crt_set_dn(certificate, name, NULL) >= 0 &&
           gnutls_x509_crt_set_key(certificate, key) >= 0 &&
           gnutls_x509_crt_set_basic_constraints(certificate, is_authority,
                                                 is_authority ? 0 : -1) >= 0 &&
           gnutls_x509_crt_set_key_usage(certificate, is_authority
                                                          ? GNUTLS_KEY_KEY_CERT_SIGN
                                                          : GNUTLS_KEY_DIGITAL_SIGNATURE) >= 0 &&
           gnutls_x509_crt_get_key_id(certificate, 0, id, &id_size) >= 0 &&
           gnutls_x509_crt_set_subject_key_id(certificate, id, id_size) >= 0;
}

static gboolean sign(gnutls_x509_crt_t certificate)
{
    return gnutls_x509_crt_sign2(certificate, authority, authority_key, GNUTLS_DIG_SHA256, 0) >= 0;
}

/* Writes an address as a certificate holds it, and returns its size. Returns 0 for a name. */
static unsigned pack_address(const char *host, guint8 *bytes)
{
    AjAddress address;

    if (!aj_address_parse(host, &address))
        return 0;

    unsigned size = aj_address_is_v4(&address) ? 4 : sizeof address.bytes;
    memcpy(bytes, address.bytes + sizeof address.bytes - size, size);
    return size;
}

static gboolean create(int fd)
{
    gnutls_datum_t certificate = { 0 };
    gnutls_datum_t key = { 0 };
    gboolean done =
        make_key(authority_key) &&
        begin_certificate(authority, authority_key, "O=agentjail,OU=authority of one run", TRUE) &&
        sign(authority) &&
        gnutls_x509_crt_export2(authority, GNUTLS_X509_FMT_PEM, &certificate) >= 0 &&
        gnutls_x509_privkey_export2(authority_key, GNUTLS_X509_FMT_PEM, &key) >= 0 &&
        aj_fd_write_all(fd, certificate.data, certificate.size) && aj_fd_write_all(fd, "", 1) &&
        aj_fd_write_all(fd, key.data, key.size);

    gnutls_free(certificate.data);
    gnutls_free(key.data);
    return done;
}

static gboolean load(const GString *stored)
{
    gsize split = strlen(stored->str);
    gnutls_datum_t certificate = { (guint8 *)stored->str, split };
    gnutls_datum_t key = { certificate.data + split + 1, stored->len - split - 1 };

    return split < stored->len &&
           gnutls_x509_crt_import(authority, &certificate, GNUTLS_X509_FMT_PEM) >= 0 &&
           gnutls_x509_privkey_import(authority_key, &key, GNUTLS_X509_FMT_PEM) >= 0 &&
           make_key(server_key);
}

gboolean aj_authority_open(int fd, GError **error)
{
    g_autoptr(GString) stored =
        lseek(fd, 0, SEEK_SET) < 0 ? NULL : aj_fd_read_all(fd, AJ_KEEPER_MAX_FILE);

    return (stored != NULL && gnutls_x509_crt_init(&authority) >= 0 &&
            gnutls_x509_privkey_init(&authority_key) >= 0 &&
            gnutls_x509_privkey_init(&server_key) >= 0 &&
            (stored->len == 0 ? create(fd) : load(stored))) ||
           aj_fail(error, "GnuTLS cannot make a certificate authority");
}

static gboolean add_host(gnutls_x509_crt_t certificate, const char *host)
{
    guint8 address[16];
    unsigned size = pack_address(host, address);

    return gnutls_x509_crt_set_subject_alt_name(
               certificate, size > 0 ? GNUTLS_SAN_IPADDRESS : GNUTLS_SAN_DNSNAME,
               size > 0 ? (const void *)address : host, size > 0 ? size : strlen(host),
               GNUTLS_FSAN_APPEND) >= 0;
}

static gboolean add_spellings(gnutls_x509_crt_t certificate, const char *host)
{
    if (!g_strv_contains(aj_localhost_spellings, host))
        return add_host(certificate, host);
    for (const char *const *spelling = aj_localhost_spellings; *spelling != NULL; spelling++)
        if (!add_host(certificate, *spelling))
            return FALSE;
    return TRUE;
}

static gboolean make_server_certificate(gnutls_x509_crt_t certificate, const char *host)
{
    guint8 id[64];
    gsize id_size = sizeof id;

    return begin_certificate(certificate, server_key, "O=agentjail,OU=keeper", FALSE) &&
           add_spellings(certificate, host) &&
           gnutls_x509_crt_set_key_purpose_oid(certificate, GNUTLS_KP_TLS_WWW_SERVER, 0) >= 0 &&
           gnutls_x509_crt_get_subject_key_id(authority, id, &id_size, NULL) >= 0 &&
           gnutls_x509_crt_set_authority_key_id(certificate, id, id_size) >= 0 && sign(certificate);
}

gnutls_certificate_credentials_t aj_authority_issue(const char *host)
{
    static GMutex lock;
    gnutls_certificate_credentials_t credentials = NULL;
    gnutls_x509_crt_t certificate = NULL;

    g_mutex_lock(&lock);
    gboolean done = gnutls_x509_crt_init(&certificate) >= 0 &&
                    make_server_certificate(certificate, host) &&
                    gnutls_certificate_allocate_credentials(&credentials) >= 0 &&
                    gnutls_certificate_set_x509_key(credentials, &certificate, 1, server_key) >= 0;
    g_mutex_unlock(&lock);

    g_clear_pointer(&certificate, gnutls_x509_crt_deinit);
    if (!done)
        g_clear_pointer(&credentials, gnutls_certificate_free_credentials);
    return credentials;
}

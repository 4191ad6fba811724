/*
 * Every Java reads JKS, whatever the file was before. PKCS #12 would need an attribute of Oracle's
 * on each certificate, which GnuTLS cannot write.
 */
#include "plan/java_stores.h"

#include <fcntl.h>
#include <stdlib.h>

#include "common/tree.h"
#include "plan/glob.h"
#include "plan/host_program.h"
#include "policy/expand.h"
#include "protocol/keeper_protocol.h"

#define JKS_MAGIC 0xfeedfeed

enum {
    JKS_VERSION = 2,
    SHA1_DIGEST_SIZE = 20,
    JKS_TRUSTED_CERTIFICATE = 2,
};

static void put_number(GString *out, guint64 number, guint size)
{
    while (size-- > 0)
        g_string_append_c(out, (char)(number >> 8 * size));
}

static void put_counted(GString *out, const void *data, gsize length, guint size)
{
    put_number(out, length, size);
    g_string_append_len(out, data, (gssize)length);
}

static void put_entry(GString *entries, guint number, AjBytes certificate)
{
    g_autofree char *alias = g_strdup_printf("agentjail-%u", number);

    put_number(entries, JKS_TRUSTED_CERTIFICATE, 4);
    put_counted(entries, alias, strlen(alias), 2);
    put_number(entries, 0, 8); /* the date */
    put_counted(entries, "X.509", strlen("X.509"), 2);
    put_counted(entries, certificate.data, certificate.length, 4);
}

/* Returns the content of the DER value at the front of `bytes`. */
static AjBytes take_der(AjBytes *bytes)
{
    guint32 length = aj_bytes_take_number(bytes, 2) & 0xff;

    return length < 0x80 ? aj_bytes_take(bytes, length)
                         : aj_bytes_take_counted(bytes, length - 0x80);
}

/* Since version 18, Java's own store is PKCS #12 with no password, so its certificates lie open. */
static guint copy_pkcs12(AjBytes store, GString *entries)
{
    static const char x509_certificate[] = "\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01";
    guint count = 0;

    for (const guint8 *found; (found = memmem(store.data, store.length, x509_certificate,
                                              strlen(x509_certificate))) != NULL;) {
        aj_bytes_take(&store, found - store.data + strlen(x509_certificate));

        AjBytes wrapped = take_der(&store);
        AjBytes certificate = take_der(&wrapped);
        if (certificate.failed)
            return 0;
        put_entry(entries, count++, certificate);
    }
    return count;
}

static void compute_digest(const void *data, gsize length, guint8 digest[SHA1_DIGEST_SIZE])
{
    /* It starts with the usual password, in UTF-16, and the format's fixed words. */
    static const guint8 salt[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
    g_autoptr(GChecksum) sha1 = g_checksum_new(G_CHECKSUM_SHA1);

    g_checksum_update(sha1, salt, sizeof salt - 1);
    g_checksum_update(sha1, data, (gssize)length);
    g_checksum_get_digest(sha1, digest, &(gsize){ SHA1_DIGEST_SIZE });
}

/* Returns the number of entries. */
static guint copy_entries(AjBytes store, GString *entries)
{
    const AjBytes whole = store;
    guint8 digest[SHA1_DIGEST_SIZE];

    if (aj_bytes_take_number(&store, 4) != JKS_MAGIC)
        return copy_pkcs12(store, entries);
    if (aj_bytes_take_number(&store, 4) != JKS_VERSION || store.length < 4 + SHA1_DIGEST_SIZE)
        return 0;

    /* A program that opens the store with another password would refuse our copy. */
    compute_digest(whole.data, whole.length - sizeof digest, digest);
    if (memcmp(digest, whole.data + whole.length - sizeof digest, sizeof digest) != 0)
        return 0;

    guint count = aj_bytes_take_number(&store, 4);
    g_string_append_len(entries, (const char *)store.data, (gssize)store.length - SHA1_DIGEST_SIZE);
    return count;
}

GString *aj_java_store_add(AjBytes store, AjBytes certificate)
{
    g_autoptr(GString) entries = g_string_new(NULL);
    guint count = copy_entries(store, entries);
    guint8 digest[SHA1_DIGEST_SIZE];

    if (count == 0)
        return NULL;

    GString *out = g_string_new(NULL);
    put_number(out, JKS_MAGIC, 4);
    put_number(out, JKS_VERSION, 4);
    put_number(out, count + 1, 4);
    g_string_append_len(out, entries->str, (gssize)entries->len);
    put_entry(out, count, certificate);

    compute_digest(out->str, out->len, digest);
    return g_string_append_len(out, (const char *)digest, sizeof digest);
}

/* A store that a jail could have written is left alone, since this process is not confined. */
static void extend(const AjPlan *plan, const char *path, AjBytes certificate, GHashTable *stores)
{
    g_autofree char *real = aj_tree_realpath(path);

    if (real == NULL || g_hash_table_contains(stores, real) ||
        aj_layout_lookup(plan->layout, real)->kind != AJ_MOUNT_HOST ||
        !aj_host_path_is_safe(plan->files, real))
        return;

    g_autoptr(GString) old = aj_tree_read(AT_FDCWD, real, AJ_KEEPER_MAX_FILE);
    GString *new = old == NULL ? NULL
                               : aj_java_store_add((AjBytes){ (guint8 *)old->str, old->len, FALSE },
                                                   certificate);
    if (new != NULL)
        g_hash_table_insert(stores, g_steal_pointer(&real), g_string_free_to_bytes(new));
}

gboolean aj_java_stores_extend(const AjPlan *plan, const char *authority, AjRunInputs *inputs,
                               GError **error)
{
    const AjContext *context = plan->policy->context;
    g_auto(GStrv) items = aj_setting_split(aj_policy_setting(plan->policy, AJ_SETTING_JAVA_STORES));
    g_auto(GStrv) pem = g_strsplit(authority, "-----", -1);
    AjBytes certificate = { 0 };
    g_autofree guint8 *der =
        g_base64_decode(g_strv_length(pem) > 2 ? pem[2] : "", &certificate.length);
    g_autofree char *java = aj_host_program_find(plan->files, "java");

    certificate.data = der;
    inputs->java_stores =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
    for (char **item = items; *item != NULL; item++) {
        g_autofree char *pattern = NULL;

        if (!aj_expand_path(*item, context->project, context, 0, &pattern, error))
            return FALSE;

        g_autoptr(GPtrArray) paths =
            pattern == NULL ? NULL : aj_glob_expand(pattern, AJ_GLOB_WIDENS, NULL);
        for (guint i = 0; paths != NULL && i < paths->len; i++)
            extend(plan, paths->pdata[i], certificate, inputs->java_stores);
    }

    g_autofree char *program = java == NULL ? NULL : aj_tree_realpath(java);
    if (program != NULL) {
        g_autofree char *bin = g_path_get_dirname(program);
        g_autofree char *store = g_build_filename(bin, "../lib/security/cacerts", NULL);

        extend(plan, store, certificate, inputs->java_stores);
    }
    return TRUE;
}

#include "plan/trust_files.h"

#include <fcntl.h>
#include <stdlib.h>

#include "common/tree.h"
#include "protocol/keeper_protocol.h"

static const char *const system_stores[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
};

static const struct {
    const char *name;
    gboolean is_extra; /* its program trusts these besides its own */
    gboolean is_always_set;
} variables[] = {
    { "SSL_CERT_FILE", FALSE, TRUE },      { "CURL_CA_BUNDLE", FALSE, TRUE },
    { "GIT_SSL_CAINFO", FALSE, TRUE },     { "REQUESTS_CA_BUNDLE", FALSE, TRUE },
    { "PIP_CERT", FALSE, FALSE },          { "NPM_CONFIG_CAFILE", FALSE, FALSE },
    { "CARGO_HTTP_CAINFO", FALSE, FALSE }, { "AWS_CA_BUNDLE", FALSE, FALSE },
    { "NODE_EXTRA_CA_CERTS", TRUE, TRUE }, { "CODEX_CA_CERTIFICATE", TRUE, FALSE },
    { "DENO_CERT", TRUE, FALSE },
};

/* Only certificates are taken, since such a file may hold a private key too. */
static gboolean append_certificates(GString *bundle, const char *path)
{
    static const char end_mark[] = "-----END CERTIFICATE-----";
    g_autofree char *real = path == NULL ? NULL : realpath(path, NULL);
    g_autoptr(GString) text =
        real == NULL ? NULL : aj_tree_read(AT_FDCWD, real, AJ_KEEPER_MAX_FILE);
    const char *end = text == NULL ? "" : text->str;

    for (const char *start; (start = strstr(end, "-----BEGIN CERTIFICATE-----")) != NULL;) {
        end = start + strlen("-----BEGIN CERTIFICATE-----");
        end += strspn(end, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+/=\r\n \t");
        if (strncmp(end, end_mark, strlen(end_mark)) == 0)
            g_string_append_printf(bundle, "%.*s%s\n", (int)(end - start), start, end_mark);
    }
    return text != NULL;
}

static void append_system_store(GString *bundle)
{
    for (gsize i = 0; i < G_N_ELEMENTS(system_stores); i++)
        if (append_certificates(bundle, system_stores[i]))
            return;
}

GStrv aj_trust_files_root_variables(void)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();

    g_strv_builder_add(names, "SSL_CERT_FILE");
    for (gsize i = 0; i < G_N_ELEMENTS(variables); i++)
        if (variables[i].is_extra)
            g_strv_builder_add(names, variables[i].name);
    return g_strv_builder_end(names);
}

char *aj_trust_files_host_roots(const AjContext *context)
{
    const char *own = g_environ_getenv(context->environment, "SSL_CERT_FILE");
    GString *roots = g_string_new(NULL);

    if (own != NULL && *own != '\0')
        append_certificates(roots, own);
    else
        append_system_store(roots);
    for (gsize i = 0; i < G_N_ELEMENTS(variables); i++)
        if (variables[i].is_extra)
            append_certificates(roots, g_environ_getenv(context->environment, variables[i].name));
    return g_string_free(roots, FALSE);
}

void aj_trust_files_add(AjPlan *plan, const char *authority)
{
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    plan->trust_bundle = g_string_new(authority);
    plan->trust_extra = g_string_new(authority);
    append_system_store(plan->trust_bundle);

    for (gsize i = 0; i < G_N_ELEMENTS(variables); i++) {
        const char *path = g_environ_getenv(plan->environment, variables[i].name);
        gboolean is_extra = variables[i].is_extra;

        if (path != NULL && g_hash_table_add(taken, g_strdup_printf("%d%s", is_extra, path)))
            append_certificates(is_extra ? plan->trust_extra : plan->trust_bundle, path);
        if (path != NULL || variables[i].is_always_set)
            plan->environment = g_environ_setenv(plan->environment, variables[i].name,
                                                 is_extra ? AJ_TRUST_EXTRA : AJ_TRUST_BUNDLE, TRUE);
    }
}

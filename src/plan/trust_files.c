#include "plan/trust_files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/error.h"
#include "common/path.h"
#include "common/tree.h"
#include "plan/environment.h"
#include "plan/host_program.h"
#include "protocol/keeper_protocol.h"

static const char *const system_stores[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/var/lib/ca-certificates/ca-bundle.pem",
    "/etc/ssl/cert.pem",
};

static const struct {
    const char *name;
    gboolean is_extra; /* the file adds to the built-in roots, and does not replace them */
    gboolean is_always_set;
} variables[] = {
    { "SSL_CERT_FILE", FALSE, TRUE },      { "CURL_CA_BUNDLE", FALSE, TRUE },
    { "GIT_SSL_CAINFO", FALSE, TRUE },     { "REQUESTS_CA_BUNDLE", FALSE, TRUE },
    { "PIP_CERT", FALSE, FALSE },          { "NPM_CONFIG_CAFILE", FALSE, FALSE },
    { "CARGO_HTTP_CAINFO", FALSE, FALSE }, { "AWS_CA_BUNDLE", FALSE, FALSE },
    { "NODE_EXTRA_CA_CERTS", TRUE, TRUE }, { "CODEX_CA_CERTIFICATE", TRUE, FALSE },
    { "DENO_CERT", TRUE, FALSE },
};

/* Copies only the certificates, since a PEM file may also hold a private key. */
static void append_certificates(GString *bundle, const char *path)
{
    static const char end_mark[] = "-----END CERTIFICATE-----";
    g_autofree char *real = path == NULL ? NULL : aj_tree_realpath(path);
    g_autoptr(GString) text =
        real == NULL ? NULL : aj_tree_read(AT_FDCWD, real, AJ_KEEPER_MAX_FILE);
    const char *end = text == NULL ? "" : text->str;

    for (const char *start; (start = strstr(end, "-----BEGIN CERTIFICATE-----")) != NULL;) {
        end = start + strlen("-----BEGIN CERTIFICATE-----");
        end += strspn(end, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+/=\r\n \t");
        if (strncmp(end, end_mark, strlen(end_mark)) == 0)
            g_string_append_printf(bundle, "%.*s%s\n", (int)(end - start), start, end_mark);
    }
}

static GString *read_system_store(void)
{
    GString *store = g_string_new(NULL);

    for (gsize i = 0; i < G_N_ELEMENTS(system_stores) && store->len == 0; i++)
        append_certificates(store, system_stores[i]);
    return store;
}

gboolean aj_trust_files_check(const char *roots, GError **error)
{
    if (roots != NULL && strstr(roots, "-----BEGIN") != NULL)
        return TRUE;

    g_autoptr(GString) store = read_system_store();
    for (gsize i = 0; roots == NULL && i < G_N_ELEMENTS(variables); i++)
        if (variables[i].is_extra || strcmp(variables[i].name, "SSL_CERT_FILE") == 0)
            append_certificates(store, g_getenv(variables[i].name));
    return store->len > 0 ||
           aj_fail(error, "this machine has no root certificates, so no server that gets a secret "
                          "can be verified; install the ca-certificates package, or name a file "
                          "of roots in SSL_CERT_FILE");
}

static const char *find_variable(const AjPlan *plan, const char *name)
{
    const char *value = g_environ_getenv(plan->policy->context->environment, name);

    return value != NULL && *value != '\0' ? value : NULL;
}

static void warn_if_writable(AjPlan *plan, const char *name)
{
    const char *path = find_variable(plan, name);

    if (path != NULL && !aj_host_path_is_safe(plan->files, path))
        g_ptr_array_add(plan->warnings,
                        g_strdup_printf("a jail could add a CA to the file in %s, which decides "
                                        "who gets your secrets; keep it outside the project",
                                        name));
}

void aj_trust_files_warn_if_writable(AjPlan *plan)
{
    warn_if_writable(plan, "SSL_CERT_FILE");
    for (gsize i = 0; i < G_N_ELEMENTS(variables); i++)
        if (variables[i].is_extra)
            warn_if_writable(plan, variables[i].name);
}

static void append_git_roots(GString *roots, const AjPlan *plan, AjGitAuthority authority)
{
    if (authority.path == NULL || authority.hosts == NULL ||
        !aj_host_path_is_safe(plan->files, authority.path))
        return;

    g_autofree char *hosts = g_ascii_strdown(authority.hosts, -1);
    g_string_append_printf(roots, "\f%s\n", hosts);
    append_certificates(roots, authority.path);
}

static char *read_keeper_roots(const AjPlan *plan, const GString *system_store)
{
    const char *own = find_variable(plan, "SSL_CERT_FILE");
    GString *roots = g_string_new("*\n");

    append_certificates(roots, own);
    /* OpenSSL and Go still read the system's directory, unless that is replaced too. */
    if (own == NULL || find_variable(plan, "SSL_CERT_DIR") == NULL)
        g_string_append(roots, system_store->str);
    for (gsize i = 0; i < G_N_ELEMENTS(variables); i++)
        if (variables[i].is_extra)
            append_certificates(roots, find_variable(plan, variables[i].name));

    append_git_roots(roots, plan, (AjGitAuthority){ find_variable(plan, "GIT_SSL_CAINFO"), "*" });
    for (guint i = 0; i < plan->git_authorities->len; i++)
        append_git_roots(roots, plan, g_array_index(plan->git_authorities, AjGitAuthority, i));
    return g_string_free(roots, FALSE);
}

static gboolean is_shown_read_only(const AjPlan *plan, const char *real)
{
    const AjMount *mount = aj_layout_lookup(plan->layout, real);

    return mount->kind == AJ_MOUNT_HOST && !aj_mount_is_writable_host(mount);
}

/* Whether the directory has a mask or a mount of its own in it, or may get one after a revoke. */
static gboolean has_rules_within(const AjPlan *plan, const char *directory)
{
    for (guint i = 0; i < plan->files->candidates->len; i++) {
        const AjGrant *grant = plan->files->candidates->pdata[i];

        if (grant->place.real != NULL && aj_path_beneath(grant->place.real, directory) != NULL &&
            (grant->verdict != AJ_VERDICT_READ || grant->rule->origin.layer >= AJ_LAYER_GRANTS))
            return TRUE;
    }
    return FALSE;
}

/* Returns NULL unless the jail reaches the host's directory by that name, and it can be covered. */
static char *find_directory(const AjPlan *plan)
{
    g_autoptr(AjResolver) resolver = aj_resolver_new();
    g_auto(AjResolved) place = { 0 };

    aj_resolve(resolver, AJ_TRUST_DIRECTORY, &place);
    if (!(plan->features & AJ_HAS_MOUNTS) || !place.exists || !S_ISDIR(place.status.st_mode) ||
        !aj_tree_access(place.real, R_OK | X_OK) || !is_shown_read_only(plan, place.real) ||
        has_rules_within(plan, place.real))
        return NULL;
    for (guint i = 0; i < place.links->len; i++) {
        const char *link = ((const AjLink *)place.links->pdata[i])->path;

        if (!is_shown_read_only(plan, link) &&
            aj_layout_lookup(plan->layout, link)->kind != AJ_MOUNT_LINK)
            return NULL;
    }
    return g_strdup(place.real);
}

char *aj_trust_files_read(const AjPlan *plan, AjRunInputs *inputs)
{
    g_autoptr(GHashTable) taken = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    inputs->trust_bundle = read_system_store();
    inputs->trust_extra = g_string_new(NULL);
    inputs->trust_directory = find_directory(plan);

    char *roots = read_keeper_roots(plan, inputs->trust_bundle);
    /* GIT_SSL_CAINFO overrides the settings that name these. */
    for (guint i = 0; i < plan->git_authorities->len; i++)
        append_certificates(inputs->trust_bundle,
                            g_array_index(plan->git_authorities, AjGitAuthority, i).path);
    for (gsize i = 0; i < G_N_ELEMENTS(variables); i++) {
        const char *path = g_environ_getenv(inputs->environment, variables[i].name);
        gboolean is_extra = variables[i].is_extra;
        g_autofree char *own =
            g_strconcat(inputs->trust_directory != NULL ? AJ_TRUST_DIRECTORY : "",
                        is_extra ? AJ_TRUST_EXTRA : AJ_TRUST_BUNDLE, NULL);

        if (path != NULL && g_hash_table_add(taken, g_strdup_printf("%d%s", is_extra, path)))
            append_certificates(is_extra ? inputs->trust_extra : inputs->trust_bundle, path);
        if (path != NULL || variables[i].is_always_set)
            aj_environment_set(&inputs->environment, variables[i].name, own);
    }
    return roots;
}

/* What a run gives its jail besides the plan. These differ from run to run. */
#pragma once

#include <glib.h>

/*
 * In the jail: all trusted certificates, and only those that the system's store lacks. They lie in
 * this directory, which AppArmor lets confined programs read, or else in the root.
 */
#define AJ_TRUST_DIRECTORY "/etc/ssl/certs"
#define AJ_TRUST_BUNDLE "/.agentjail-trust.pem"
#define AJ_TRUST_EXTRA "/.agentjail-trust-extra.pem"

typedef struct {
    GStrv environment; /* the plan's, with the placeholders and the paths of the two files above */
    GPtrArray *warnings;   /* of reading the secrets; borrowed */
    GString *trust_bundle; /* both NULL in a run without a keeper */
    GString *trust_extra;
    char *trust_directory;         /* the real path of AJ_TRUST_DIRECTORY; NULL for the root */
    GHashTable *java_stores;       /* a real path → the GBytes that cover it; may be NULL */
    struct AjSecretTable *secrets; /* borrowed; it may change at any time during the run */
    /* The real path of each `redact` file → its text (GString), unless it is hidden whole. */
    GHashTable *redacted;
    struct AjLogins *logins; /* borrowed */
} AjRunInputs;

/* Returns NULL if the file is hidden whole. */
static inline const GString *aj_run_inputs_redacted(const AjRunInputs *inputs, const char *real)
{
    return inputs->redacted == NULL ? NULL : g_hash_table_lookup(inputs->redacted, real);
}

static inline void aj_run_inputs_clear(AjRunInputs *inputs)
{
    GString *texts[] = { inputs->trust_bundle, inputs->trust_extra };

    for (gsize i = 0; i < G_N_ELEMENTS(texts); i++)
        if (texts[i] != NULL)
            g_string_free(texts[i], TRUE);
    g_clear_pointer(&inputs->java_stores, g_hash_table_unref);
    g_clear_pointer(&inputs->redacted, g_hash_table_unref);
    g_free(inputs->trust_directory);
    g_strfreev(inputs->environment);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjRunInputs, aj_run_inputs_clear)

/* A file, redacted as each format, and searched for what it names. */
#include "fuzz.h"
#include "protocol/parse_client.h"
#include "secrets/redact.h"

static const AjPolicy *get_policy(void)
{
    static char *environment[] = { NULL };
    static const AjContext context = {
        .home = "/home",
        .project = "/project",
        .directory = "/project",
        .environment = environment,
    };
    static AjPolicy *policy;

    if (policy == NULL)
        policy = aj_policy_new(&context);
    return policy;
}

void fuzz(AjBytes input)
{
    static const char *const formats[] = { "conversation", "dotenv", "json",   "toml", "tfvars",
                                           "ini",          "git",    "script", "code", "text" };
    g_autoptr(GString) text = string_of(input);

    for (gsize i = 0; i < G_N_ELEMENTS(formats); i++) {
        g_autoptr(AjSecretTable) table = aj_secret_table_new();
        g_autoptr(GString) output = aj_redact(get_policy(), "/file", formats[i], text, table, NULL);

        require(output == NULL || table->entries->len > 0 || g_string_equal(output, text));
        for (guint j = 0; j < table->entries->len; j++) {
            const AjSecretEntry *entry = table->entries->pdata[j];

            /* A file names one host for a secret, and never all of a domain. */
            require(entry->hosts->len <= 1);
            require(entry->secret.hosts == NULL || strchr(entry->secret.hosts, '*') == NULL);
        }
    }

    static const char *const readers[] = { "json", "toml", "instructions", "script" };
    for (gsize i = 0; i < G_N_ELEMENTS(readers); i++)
        g_strfreev(aj_parse(AJ_PARSE_SETUP, text->str, text->len,
                            (const char *[]){ readers[i], "/project", "/project", "w*/*/command",
                                              "w*", "s*/*/url", "f./*", NULL }));
}

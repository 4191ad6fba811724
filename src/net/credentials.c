#include "net/credentials.h"

#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "plan/secret_sources.h"

enum {
    /* No account's key is shorter. Programs send words such as "public" where they have no key. */
    SHORTEST_KEY = 16,
    /* Too many bits for a jail to find a second key with an allowed fingerprint. */
    FINGERPRINT_DIGITS = 20,
    LONGEST_NAME = 120,
};

static gboolean header_may_carry(const AjSecret *secret, const AjKeeperMessage *message)
{
    return message->place == AJ_CREDENTIAL_USUAL_HEADER ||
           (message->place == AJ_CREDENTIAL_NAMED_HEADER && secret->header != NULL &&
            g_ascii_strcasecmp(secret->header, message->header) == 0);
}

static void report_unbound(const AjSecret *secret, const AjConnection *connection,
                           AjSummary *summary)
{
    g_autofree char *name = aj_text_escape_short(secret->name, LONGEST_NAME);
    g_autofree char *variable = aj_secret_rule_name(name);

    aj_summary_add_notice(summary,
                          "%s got only a placeholder for %s; to send the value: agentjail grant "
                          "--set secrets.%s=%s, or under [secrets]: %s = %s",
                          connection->name, name, variable, connection->name, variable,
                          connection->name);
}

char *aj_credential_swap(const AjSecrets *secrets, const AjConnection *connection,
                         const AjKeeperMessage *message, AjSummary *summary)
{
    const GPtrArray *entries = secrets->table->entries;
    GString *text = g_string_new(message->credential);
    guint swaps = 0;

    for (guint i = 0; i < entries->len; i++) {
        const AjSecretEntry *entry = entries->pdata[i];
        const AjSecret *secret = &entry->secret;

        if (strstr(message->credential, secret->placeholder) == NULL ||
            !header_may_carry(secret, message))
            continue;
        if (aj_secrets_may_send(secrets, entry, connection, message->is_tls, message->text))
            swaps += g_string_replace(text, secret->placeholder, secret->value, 1);
        else if (entry->hosts->len == 0 && connection->name != NULL)
            report_unbound(secret, connection, summary);
    }
    return g_string_free(text, swaps == 0);
}

/* Any other first word stays, since it could be a second key. */
static const char *skip_scheme(const char *credential)
{
    static const char bearer[] = "Bearer ";

    return g_ascii_strncasecmp(credential, bearer, strlen(bearer)) == 0
               ? credential + strlen(bearer)
               : credential;
}

/* A jail can write any key into the project's .env, and is then given a placeholder for it. */
static gboolean could_be_planted(const AjPlan *plan, const AjSecretEntry *entry)
{
    const AjWriteHistory *history = &plan->files->history;
    const char *source = entry->secret.source;
    struct stat status;

    return entry->hosts->len > 0 && source != NULL &&
           aj_path_beneath(source, plan->policy->context->project) != NULL &&
           (stat(source, &status) < 0 ||
            aj_nanoseconds(&status.st_ctim) >= history->writable_since(source, history->data));
}

gboolean aj_credential_is_foreign(const AjSecrets *secrets, const AjPlan *plan,
                                  const AjKeeperMessage *message)
{
    const char *key = skip_scheme(message->credential);
    const GPtrArray *entries = secrets->table->entries;
    const GPtrArray *grants = plan->files->candidates;

    /* The bare mark stands for a token in a login file that no profile describes. */
    if (message->place == AJ_CREDENTIAL_NAMED_HEADER || strlen(key) < SHORTEST_KEY ||
        strcmp(key, AJ_LOGIN_MARK) == 0)
        return FALSE;
    /* After a logout outside, the agent should hear from its server that it must log in. */
    if (aj_logins_gave_out(secrets->logins, key))
        return FALSE;
    for (guint i = 0; i < entries->len; i++)
        if (strcmp(key, ((const AjSecretEntry *)entries->pdata[i])->secret.placeholder) == 0)
            return could_be_planted(plan, entries->pdata[i]);
    for (char **variable = plan->environment; *variable != NULL; variable++)
        if (strcmp(key, strchr(*variable, '=') + 1) == 0)
            return FALSE;
    /* A synced file is a real login, whose tokens the jail itself renews and replaces. */
    for (guint i = 0; i < grants->len; i++)
        if (aj_secret_shows_real_login(plan, grants->pdata[i]))
            return FALSE;
    return TRUE;
}

char *aj_credential_fingerprint(const char *credential)
{
    char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, skip_scheme(credential), -1);

    hash[FINGERPRINT_DIGITS] = '\0';
    return hash;
}

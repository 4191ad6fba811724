#include "secrets/redact.h"

#include "common/error.h"
#include "common/path.h"
#include "common/text.h"
#include "git/config.h"
#include "plan/secret_grants.h"
#include "protocol/parse_client.h"
#include "secrets/binding.h"

enum {
    MAX_FILE_BYTES = 64 << 20,
};

/* The first that matches a file's path is its format. */
static const struct {
    const char *name;
    const char *title;
    const char *paths;
} formats[] = {
    { "conversation", "a conversation", "" },
    { "json", "JSON", "(?s).*\\.jsonc?(\\.(bak|backup|old|orig))?|.*/conda-meta/state" },
    { "toml", "TOML", "(?s).*(\\.toml|cargo/(config|credentials))" },
    { "tfvars", "plain Terraform variables", "(?s).*\\.tfvars" },
    { "git", "git's settings", "(?s).*(gitconfig[^/]*|\\.lfsconfig|git/(.*/)?config(\\.\\w+)?)" },
    { "ini", "INI", "(?s).*(npmrc|pypirc|yarnrc|\\.(ini|conf|cfg|cnf|properties))" },
    { "dotenv", "a dotenv file",
      "(?s).*(/\\.env[^/]*|[/.]env|\\.flaskenv|/\\.dev\\.vars[^/]*)|/etc/environment" },
    { "script", "a script", "(?s).*(/(pre|post)?(de)?activate|\\.sh)" },
    /* Only a grant's own format chooses these. */
    { "code", "code", "" },
    { "text", "text", "" },
};

static int find_format(const char *source, const char *format)
{
    for (int i = 0; i < (int)G_N_ELEMENTS(formats); i++)
        if (format != NULL ? strcmp(format, formats[i].name) == 0
                           : aj_text_matches(formats[i].paths, source))
            return i;
    return -1;
}

const char *aj_redact_format(const char *path)
{
    int index = find_format(path, NULL);

    return index < 0 ? NULL : formats[index].name;
}

/* A repository's own settings are protected, and a watched file's change needs the user's yes. */
static gboolean jail_can_write(const AjPolicy *policy, const char *source)
{
    /* This has the revoked rules too, since what the jail wrote is still there. */
    const GPtrArray *rules = policy->owned;

    if (aj_text_matches("(?s).*/\\.git/((modules|worktrees)/.*/)?config(\\.worktree)?", source) ||
        aj_is_watched(policy, source))
        return FALSE;
    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (rule->verdict != AJ_VERDICT_WRITE)
            continue;

        g_autofree char *real = realpath(rule->subject, NULL);
        g_autofree char *beneath = g_build_filename(rule->subject, "**", NULL);

        if (aj_path_matches(source, beneath) || (real != NULL && aj_path_beneath(source, real)))
            return TRUE;
    }
    return aj_path_beneath(source, policy->context->project) != NULL;
}

/*
 * A jail that can add lines to a file could add a base URL or a section's header. So in such a file
 * a secret is bound only by its own name, or by the URL that it is a part of.
 */
static const char *choose_url(char **strings, gboolean is_writable)
{
    return strings[*strings[AJ_REDACT_OWN_URL] != '\0' || is_writable ? AJ_REDACT_OWN_URL
                                                                      : AJ_REDACT_NEAR_URL];
}

static char *without_path(const char *url)
{
    const char *slashes = strstr(url, "//");
    const char *server = slashes != NULL ? slashes + 2 : url;

    return g_strndup(url, server - url + strcspn(server, "/?#"));
}

static gboolean has_same_server(const char *url, const char *other)
{
    g_autofree char *server = without_path(url);
    g_autofree char *other_server = without_path(other);

    return strcmp(server, other_server) == 0;
}

/*
 * A secret that the run already has does not follow a setting beside it to another server, since a
 * jail can bring that about, as by removing git's first remote.
 */
static const char *hold_url(const AjSecretTable *earlier, const AjSecret *secret)
{
    for (guint i = 0; i < earlier->entries->len; i++) {
        const AjSecret *known = &((const AjSecretEntry *)earlier->entries->pdata[i])->secret;

        if (known->url != NULL && strcmp(known->value, secret->value) == 0 &&
            strcmp(known->placeholder, secret->placeholder) == 0 &&
            !has_same_server(secret->url, known->url))
            return *known->url == '\0' ? "" : "nowhere";
    }
    return secret->url;
}

static void put_secrets(const AjPolicy *policy, const char *source, char **strings,
                        AjSecretTable *table)
{
    gboolean is_writable = *strings != NULL && jail_can_write(policy, source);
    g_autoptr(AjSecretTable) earlier = aj_secret_table_take(table, source);

    for (; *strings != NULL; strings += AJ_REDACT_STRING_COUNT) {
        const char *header = strings[AJ_REDACT_HEADER];
        AjSecret secret = {
            .name = strings[AJ_REDACT_NAME],
            .source = source,
            .placeholder = strings[AJ_REDACT_PLACEHOLDER],
            .value = strings[AJ_REDACT_VALUE],
            .header = *header != '\0' ? header : NULL,
        };
        g_autofree char *hosts = NULL;

        /* Nothing else can go in a header. */
        if (aj_text_matches("[ -~]+", secret.value)) {
            secret.key = strings[AJ_REDACT_KEY];
            secret.url = choose_url(strings, is_writable);
            if (*secret.url != '\0' && *strings[AJ_REDACT_OWN_URL] == '\0')
                secret.url = hold_url(earlier, &secret);
            secret.hosts = hosts = aj_secret_find_hosts(policy, &secret);
        }
        aj_secret_table_put(table, &secret);
    }
}

static gboolean is_well_formed(char **answer)
{
    guint length = answer == NULL ? 0 : g_strv_length(answer);

    if (length < 2 || (length - 2) % AJ_REDACT_STRING_COUNT != 0)
        return length == 1 && aj_text_matches("\\d{1,10}", *answer);
    for (char **strings = answer + 2; *strings != NULL; strings += AJ_REDACT_STRING_COUNT)
        if (!aj_text_matches("[-\\w.:=]{16,}", strings[AJ_REDACT_PLACEHOLDER]))
            return FALSE;
    return TRUE;
}

static GStrv make_arguments(const char *format, const char *source, const AjSecretTable *spared)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

    g_strv_builder_add_many(builder, format, source, NULL);
    for (guint i = 0; spared != NULL && i < spared->entries->len; i++) {
        const AjSecretEntry *entry = spared->entries->pdata[i];

        if (entry->hosts->len > 0)
            g_strv_builder_add(builder, entry->secret.placeholder);
    }
    return g_strv_builder_end(builder);
}

/* The secrets that have a host in `spared`, which may be NULL, stay as they are. */
static GStrv ask_helper(const char *source, const char *format, const GString *text,
                        const AjSecretTable *spared, GError **error)
{
    int index = find_format(source, format);

    if (index < 0)
        aj_fail(error, "its name does not tell its format");
    else if (text->len > MAX_FILE_BYTES)
        aj_fail(error, "it is larger than %d MB", MAX_FILE_BYTES >> 20);
    else if (strlen(text->str) != text->len)
        aj_fail(error, "it is binary or UTF-16, and not UTF-8");
    else {
        g_auto(GStrv) arguments = make_arguments(formats[index].name, source, spared);
        g_auto(GStrv) answer =
            aj_parse(AJ_PARSE_REDACT, text->str, text->len, (const char *const *)arguments);

        if (!is_well_formed(answer)) {
            aj_parse_reject();
            aj_parse_check(error);
        } else if (answer[1] == NULL) {
            aj_fail(error, "line %s cannot be read as %s", *answer, formats[index].title);
        } else if (g_strv_length(answer + 2) > AJ_REDACT_MAX_SECRETS * AJ_REDACT_STRING_COUNT) {
            aj_fail(error, "it has more than %d secrets", AJ_REDACT_MAX_SECRETS);
        } else {
            return g_steal_pointer(&answer);
        }
    }
    return NULL;
}

GString *aj_redact(const AjPolicy *policy, const char *source, const char *format,
                   const GString *text, AjSecretTable *table, GError **error)
{
    gboolean is_plain = g_strcmp0(format, "git") == 0 && !aj_git_config_may_hold_secret(text);
    g_auto(GStrv) answer = is_plain ? g_strdupv((char *[]){ "", text->str, NULL })
                                    : ask_helper(source, format, text, NULL, error);

    if (answer == NULL)
        return NULL;
    if (table != NULL)
        put_secrets(policy, source, answer + 2, table);
    return g_string_new(answer[1]);
}

GString *aj_redact_unbound(const AjPolicy *policy, const char *source, const char *format,
                           const GString *text, AjSecretTable *table, GError **error)
{
    g_autoptr(GString) redacted = aj_redact(policy, source, format, text, table, error);

    if (redacted == NULL || g_string_equal(redacted, text))
        return g_steal_pointer(&redacted);

    g_auto(GStrv) answer = ask_helper(source, format, text, table, error);
    return answer == NULL ? NULL : g_string_new(answer[1]);
}

#include "secrets/git_config.h"

#include <fcntl.h>

#include "common/error.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/config.h"
#include "git/lock.h"
#include "git/merge.h"
#include "git/remotes.h"
#include "protocol/parse_client.h"
#include "secrets/redact.h"

#define URL_KEY "(agentjail|branch|remote|submodule)\\.[^:]+\\.(former)?(added|push)?(url|remote)"
#define PROXY_KEY "remote\\..+\\.proxy"
#define PLAIN_PATH "[-\\w./~%+]*"
#define BETWEEN_WORDS " \t\r\n\"'\\:@/=&?"

enum {
    SHORTEST_PLACEHOLDER = 16,
};

/* Each list has a key, then its value, for every setting in the file's order. */
typedef struct {
    GStrv real;
    GStrv shown;
} Settings;

static void settings_clear(Settings *settings)
{
    g_strfreev(settings->real);
    g_strfreev(settings->shown);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Settings, settings_clear)

GString *aj_git_config_redact(const AjPolicy *policy, const char *path, const GString *real,
                              AjSecretTable *table, GError **error)
{
    GString *shown = aj_redact(policy, path, "git", real, table, error);

    if (shown == NULL && error != NULL) {
        g_prefix_error(error, "cannot redact %s: ", path);
        aj_error_add_cure(error, "check it with git config -l");
    }
    return shown;
}

/* Whether `text` has one of the placeholders that `shown`, the redacted `real`, has. */
static gboolean has_placeholder(const GString *real, const GString *shown, const char *text)
{
    g_auto(GStrv) words =
        g_strsplit_set(g_string_equal(real, shown) ? "" : shown->str, BETWEEN_WORDS, -1);

    for (char **word = words; *word != NULL; word++)
        if (strlen(*word) >= SHORTEST_PLACEHOLDER && strstr(text, *word) != NULL &&
            strstr(real->str, *word) == NULL)
            return TRUE;
    return FALSE;
}

/* The redactor finds another file's placeholder too, since that is shaped like its secret. */
static gboolean has_credential(const char *key, const char *value)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *whole = g_strconcat(key, "=", value, NULL);

    if (!aj_git_config_may_hold_secret(g_string_assign(text, whole)))
        return FALSE;
    if (!aj_git_config_set(g_string_truncate(text, 0), key, (char *[]){ (char *)value, NULL }))
        return TRUE;

    g_autoptr(GString) redacted = aj_git_config_redact(NULL, "/", text, NULL, NULL);
    return redacted == NULL || !g_string_equal(redacted, text);
}

/* The length of scheme://user:password@server/, or 0. */
static gsize measure_server(const char *url)
{
    return aj_text_matches("(?s)\\w+://[^/]+@[^/@]+/.*", url)
               ? (gsize)(strchr(strstr(url, "://") + 3, '/') + 1 - url)
               : 0;
}

/* Returns the real form of another path on a remote's server, or NULL. */
static char *reveal_server(const Settings *settings, const char *url)
{
    gsize length = measure_server(url);

    if (length == 0 || !aj_text_matches(PLAIN_PATH, url + length))
        return NULL;
    for (gsize i = 0; settings->shown[i] != NULL; i += 2) {
        const char *real = settings->real[i + 1];

        if (strncmp(settings->shown[i + 1], url, length) == 0 &&
            aj_text_matches(URL_KEY, settings->shown[i]) && measure_server(real) > 0)
            return g_strdup_printf("%.*s%s", (int)measure_server(real), real, url + length);
    }
    return NULL;
}

/* A URL and a proxy go with a remote that is renamed. */
static gboolean may_move(const char *from, const char *to)
{
    return strcmp(from, to) == 0 ||
           (aj_text_matches(URL_KEY, from) && aj_text_matches(URL_KEY, to)) ||
           (aj_text_matches(PROXY_KEY, from) && aj_text_matches(PROXY_KEY, to));
}

/* Returns the real form of a value that the jail has taken from the user's config, or NULL. */
static char *reveal(const Settings *settings, const char *key, const char *value)
{
    for (gsize i = 0; settings->shown[i] != NULL; i += 2)
        if (strcmp(settings->shown[i + 1], value) == 0 && may_move(settings->shown[i], key))
            return g_strdup(settings->real[i + 1]);
    return aj_text_matches(URL_KEY, key) ? reveal_server(settings, value) : NULL;
}

/* A section's name can hold a secret, as in url.https://TOKEN@server/.insteadOf. */
static const char *reveal_key(const Settings *settings, const char *key)
{
    for (gsize i = 0; settings->shown[i] != NULL; i += 2)
        if (strcmp(settings->shown[i], key) == 0)
            return settings->real[i];
    return key;
}

static gboolean may_write(const Settings *settings, const GString *real, const GString *shown,
                          const char *key, char **values)
{
    for (; values != NULL && *values != NULL; values++) {
        g_autofree char *known = reveal(settings, key, *values);
        g_autofree char *whole = g_strconcat(key, "=", *values, NULL);

        if (known == NULL && (has_placeholder(real, shown, whole) || has_credential(key, *values)))
            return FALSE;
    }
    return TRUE;
}

/* The record of a remote's former URL stays too: it may be the only copy of the password. */
static gboolean take_back(GString *wanted, GHashTable *before, const char *key)
{
    g_autofree char *former = aj_git_former_url_key(key);

    return aj_git_config_set(wanted, key, g_hash_table_lookup(before, key)) &&
           (former == NULL ||
            aj_git_config_set(wanted, former, g_hash_table_lookup(before, former)));
}

static gboolean write_changes(GString *real, const Settings *settings, GHashTable *before,
                              const GString *wanted)
{
    g_autoptr(GHashTable) after = aj_git_config_parse(wanted);
    g_autoptr(GPtrArray) keys = after == NULL ? NULL : aj_git_config_diff(before, after);

    for (guint i = 0; keys != NULL && i < keys->len; i++) {
        const char *key = keys->pdata[i];
        g_auto(GStrv) values = g_strdupv(g_hash_table_lookup(after, key));

        for (char **value = values; value != NULL && *value != NULL; value++) {
            char *known = reveal(settings, key, *value);

            if (known != NULL) {
                g_free(*value);
                *value = known;
            }
        }
        if (!aj_git_config_set(real, reveal_key(settings, key), values))
            return FALSE;
    }
    return keys != NULL;
}

gboolean aj_git_config_write_back(GString *real, const GString *shown, GString *wanted,
                                  GString *refused)
{
    if (g_string_equal(shown, wanted))
        return TRUE;

    g_auto(Settings) settings = { aj_parse(AJ_PARSE_CONFIG, real->str, real->len, NULL),
                                  aj_parse(AJ_PARSE_CONFIG, shown->str, shown->len, NULL) };
    g_autoptr(GHashTable) before = aj_git_config_parse(shown);
    g_autoptr(GHashTable) after = aj_git_config_parse(wanted);

    if (settings.real == NULL || settings.shown == NULL || before == NULL || after == NULL ||
        g_strv_length(settings.real) != g_strv_length(settings.shown) ||
        g_strv_length(settings.real) % 2 != 0)
        return FALSE;

    g_autoptr(GPtrArray) keys = aj_git_config_diff(before, after);
    for (guint i = 0; i < keys->len; i++) {
        const char *key = keys->pdata[i];

        if (may_write(&settings, real, shown, key, g_hash_table_lookup(after, key)))
            continue;
        g_string_append_printf(refused, "%s%s", refused->len == 0 ? "" : ", ", key);
        if (!take_back(wanted, before, key))
            return FALSE;
    }
    if (!g_string_equal(real, shown))
        return write_changes(real, &settings, before, wanted);
    g_string_assign(real, wanted->str);
    return TRUE;
}

gboolean aj_git_config_accept(const char *path, const GString *from, const GString *to,
                              gboolean is_redacted, GError **error)
{
    g_autoptr(GString) old = aj_tree_read(AT_FDCWD, path, AJ_GIT_CONFIG_MAX_BYTES);

    if (old == NULL)
        return aj_fail_errno(error, "cannot read %s", path);

    g_autoptr(GString) text = aj_text_copy(old);
    g_autoptr(GString) shown =
        is_redacted ? aj_git_config_redact(NULL, path, old, NULL, NULL) : NULL;
    g_autoptr(GString) wanted = shown == NULL ? NULL : g_string_new(shown->str);
    g_autoptr(GString) conflicts = g_string_new(NULL);
    g_autoptr(GString) refused = g_string_new(NULL);
    gboolean is_merged = is_redacted
                             ? wanted != NULL && aj_git_apply(wanted, from, to, conflicts) &&
                                   aj_git_config_write_back(text, shown, wanted, refused)
                             : aj_git_apply(text, from, to, conflicts);

    if (!is_merged)
        return aj_fail(error, "cannot merge settings into %s; check it with git config -l", path);
    if (conflicts->len > 0)
        aj_say("%s keeps what you have set since: %.1000s", path, conflicts->str);
    if (refused->len > 0)
        aj_say("%s does not get %.1000s, since a jail may neither move a credential nor add one; "
               "if you want that, use git config",
               path, refused->str);
    if (aj_git_replace(AT_FDCWD, path, old, text))
        return TRUE;
    return errno == EEXIST
               ? aj_fail(error, "%s.lock is in the way; remove it if no git is running", path)
               : aj_fail_errno(error, "cannot write %s", path);
}

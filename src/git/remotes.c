#include "git/remotes.h"

#include "common/text.h"
#include "git/config.h"

#define URL_KEY "remote\\..+\\.(push)?url"
#define SUBMODULE_URL_KEY "submodule\\..+\\.url"
#define NAMES_A_REMOTE "branch\\..+\\.(push)?remote|remote\\.pushdefault"

/* Git quotes this path in its error. Nothing can exist beneath /dev/null. */
static char *disabled_url[] = {
    "/dev/null/a jail changed this URL; run agentjail restore --quarantined, or git remote set-url",
    NULL,
};

gboolean aj_git_url_is_disabled(char **values)
{
    return aj_git_values_equal(values, disabled_url);
}

/* The middle of a key such as remote.NAME.url. */
static char *subsection_of(const char *key)
{
    const char *start = strchr(key, '.') + 1;

    return g_strndup(start, MAX(strrchr(key, '.') - start, 0));
}

static char **get(GHashTable *config, const char *remote, const char *variable)
{
    g_autofree char *key = g_strdup_printf("remote.%s.%s", remote, variable);

    return g_hash_table_lookup(config, key);
}

char *aj_git_former_url_key(const char *key)
{
    g_autofree char *name = subsection_of(key);

    return aj_text_matches(URL_KEY, key)
               ? g_strdup_printf("agentjail.%s.former%s", name, strrchr(key, '.') + 1)
               : NULL;
}

gboolean aj_git_key_is_former_url(const char *key)
{
    return aj_text_matches("agentjail\\..+\\.former(push)?url", key);
}

/* The url or pushurl that the user last knew a remote by, or NULL. */
static char **known_url(GHashTable *host, const char *remote, const char *variable)
{
    g_autofree char *former = g_strdup_printf("agentjail.%s.former%s", remote, variable);
    char **values = get(host, remote, variable);

    return aj_git_url_is_disabled(values) || (values == NULL && get(host, remote, "url") == NULL)
               ? g_hash_table_lookup(host, former)
               : values;
}

static gboolean keeps_url(const AjGitRemotes *remotes, const char *remote, const char *variable)
{
    return aj_git_values_equal(get(remotes->jail, remote, variable),
                               known_url(remotes->host, remote, variable));
}

static gboolean is_new(const AjGitRemotes *remotes, const char *remote)
{
    return g_hash_table_contains(remotes->own, remote) ||
           (known_url(remotes->host, remote, "url") == NULL &&
            known_url(remotes->host, remote, "pushurl") == NULL);
}

/* Whether the user has this setting for the same URL under another name, as before a rename. */
static gboolean is_renamed(const AjGitRemotes *remotes, const char *remote, const char *variable)
{
    g_autoptr(GList) keys = g_hash_table_get_keys(remotes->host);

    for (const GList *key = keys; key != NULL; key = key->next) {
        g_autofree char *old = subsection_of(key->data);
        char **url = get(remotes->host, old, "url");

        if (url != NULL && get(remotes->host, remote, "url") == NULL &&
            aj_git_values_equal(url, get(remotes->jail, remote, "url")) &&
            aj_git_values_equal(get(remotes->host, old, variable),
                                get(remotes->jail, remote, variable)))
            return TRUE;
    }
    return FALSE;
}

static gboolean are_safe(char **urls, const char *project)
{
    for (; urls != NULL && *urls != NULL; urls++)
        if (!aj_git_url_is_safe(*urls, project))
            return FALSE;
    return TRUE;
}

/* Whether the user's config will have a URL for a remote of the jail's, if only a disabled one. */
static gboolean will_exist(const AjGitRemotes *remotes, const char *remote)
{
    char **urls = get(remotes->jail, remote, "url");

    return urls != NULL &&
           (known_url(remotes->host, remote, "url") != NULL ||
            (aj_text_matches("\\w[-\\w.]*", remote) && are_safe(urls, remotes->file->project)) ||
            is_renamed(remotes, remote, "url"));
}

/* Git takes an unknown name for a path. Where pushes go by default may only follow a rename. */
static gboolean may_name_remote(const AjGitRemotes *remotes, const char *key)
{
    const char *old = aj_git_config_get(remotes->host, key);
    const char *new = aj_git_config_get(remotes->jail, key);

    if (new == NULL)
        return g_str_has_prefix(key, "branch.") || get(remotes->jail, old, "url") == NULL;
    if (g_str_has_suffix(key, ".remote"))
        return strcmp(new, ".") == 0 || will_exist(remotes, new);
    return old != NULL && will_exist(remotes, new) &&
           aj_git_values_equal(known_url(remotes->host, old, "url"),
                               get(remotes->jail, new, "url"));
}

static gboolean may_change_remote(const AjGitRemotes *remotes, const char *key, char **values)
{
    g_autofree char *remote = subsection_of(key);
    const char *variable = strrchr(key, '.') + 1;
    gboolean is_url = aj_text_matches(URL_KEY, key);

    if (values == NULL && (is_new(remotes, remote) || get(remotes->jail, remote, "url") == NULL))
        return TRUE;
    if (is_url && !is_new(remotes, remote))
        return keeps_url(remotes, remote, "url") && keeps_url(remotes, remote, "pushurl");
    if (values == NULL)
        return !keeps_url(remotes, remote, "url") ||
               aj_git_setting_is_inert(remotes->file, key, NULL);
    if (is_renamed(remotes, remote, variable))
        return TRUE;
    return will_exist(remotes, remote) &&
           (is_url ? are_safe(values, remotes->file->project)
                   : aj_git_setting_is_inert(remotes->file, key, values));
}

gboolean aj_git_remotes_cover(const char *key)
{
    return aj_text_matches("remote\\..+|" SUBMODULE_URL_KEY "|" NAMES_A_REMOTE, key);
}

gboolean aj_git_remotes_may_change(const AjGitRemotes *remotes, const char *key)
{
    char **values = g_hash_table_lookup(remotes->jail, key);

    if (aj_text_matches(NAMES_A_REMOTE, key))
        return may_name_remote(remotes, key);
    if (aj_text_matches(SUBMODULE_URL_KEY, key))
        return values == NULL || (!g_hash_table_contains(remotes->host, key) &&
                                  are_safe(values, remotes->file->project));
    return may_change_remote(remotes, key, values);
}

gboolean aj_git_remotes_record(const AjGitRemotes *remotes, GString *text, const char *key,
                               gboolean is_accepted)
{
    g_autofree char *former = aj_git_former_url_key(key);
    g_autofree char *remote = subsection_of(key);

    if (former == NULL)
        return TRUE;

    gboolean is_jails = is_new(remotes, remote);
    char **known = known_url(remotes->host, remote, strrchr(key, '.') + 1);

    if (!is_accepted)
        return known_url(remotes->host, remote, "url") == NULL ||
               (aj_git_config_set(text, former, known) &&
                aj_git_config_set(text, key, disabled_url));
    if (is_jails && !is_renamed(remotes, remote, "url"))
        g_hash_table_add(remotes->own, g_steal_pointer(&remote));
    return aj_git_config_set(text, former,
                             is_jails || g_hash_table_contains(remotes->jail, key) ? NULL : known);
}

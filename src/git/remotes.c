#include "git/remotes.h"

#include "common/text.h"
#include "git/config.h"
#include "git/control_files.h"
#include "git/repository.h"

#define URL_KEY "remote\\..+\\.(push)?url"
#define SUBMODULE_URL_KEY "submodule\\..+\\.url"
#define NAMES_A_REMOTE "branch\\..+\\.(push)?remote|remote\\.pushdefault"

enum {
    MAX_CONFIGS = 50, /* that one search for secrets reads */
};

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

gboolean aj_git_key_is_record(const char *key)
{
    return aj_text_matches("agentjail\\..+\\.(added|former(push)?)url", key);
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

static gboolean is_unknown(GHashTable *host, const char *remote)
{
    return known_url(host, remote, "url") == NULL && known_url(host, remote, "pushurl") == NULL;
}

static gboolean names_remote(gpointer key, gpointer values, gpointer remote)
{
    return g_strv_contains(values, remote) && aj_text_matches(NAMES_A_REMOTE, key);
}

/* Whether a branch of the user's pulls from the remote or pushes to it. */
static gboolean is_in_use(GHashTable *host, const char *remote)
{
    return g_hash_table_find(host, names_remote, (gpointer)remote) != NULL;
}

static char *added_url_key(const char *remote)
{
    return g_strdup_printf("agentjail.%s.addedurl", remote);
}

/* Whether a jail has added the remote, and the user has neither changed it nor begun to use it. */
static gboolean was_added(GHashTable *host, const char *remote)
{
    g_autofree char *key = added_url_key(remote);
    char **added = g_hash_table_lookup(host, key);

    return added != NULL && aj_git_values_equal(added, known_url(host, remote, "url")) &&
           !is_in_use(host, remote);
}

static gboolean is_url_of_another(gpointer key, gpointer values, gpointer remote)
{
    g_autofree char *name = subsection_of(key);

    (void)values;
    return strcmp(name, remote) != 0 &&
           (aj_text_matches(URL_KEY, key) || aj_git_key_is_record(key));
}

/* A repository's first remote takes no push away from another. */
static gboolean is_first(GHashTable *host, const char *remote)
{
    return g_hash_table_find(host, is_url_of_another, (gpointer)remote) == NULL;
}

/* Returns the remote's entry for the set `own`, or NULL if it has no URL. */
static char *describe(GHashTable *config, const char *remote)
{
    char **urls = get(config, remote, "url");

    return urls == NULL ? NULL : g_strconcat(remote, "\n", *urls, NULL);
}

/* Whether the jail may still choose the remote's URL. */
static gboolean is_new(const AjGitRemotes *remotes, const char *remote)
{
    g_autofree char *entry = describe(remotes->host, remote);

    return is_unknown(remotes->host, remote) ||
           (entry != NULL && g_hash_table_contains(remotes->own, entry) &&
            (was_added(remotes->host, remote) ||
             (is_first(remotes->host, remote) && !is_in_use(remotes->host, remote))));
}

static gboolean had_under_name(const AjGitRemotes *remotes, const char *old, const char *remote,
                               const char *variable)
{
    return aj_git_values_equal(get(remotes->host, old, variable),
                               get(remotes->jail, remote, variable));
}

/* Whether the user has this setting for the same URLs under another name, as before a rename. */
static gboolean is_renamed(const AjGitRemotes *remotes, const char *remote, const char *variable)
{
    if (get(remotes->host, remote, "url") != NULL || get(remotes->jail, remote, "url") == NULL)
        return FALSE;

    g_autoptr(GList) keys = g_hash_table_get_keys(remotes->host);
    for (const GList *key = keys; key != NULL; key = key->next) {
        g_autofree char *old = subsection_of(key->data);

        if (had_under_name(remotes, old, remote, "url") &&
            had_under_name(remotes, old, remote, "pushurl") &&
            had_under_name(remotes, old, remote, variable) && !was_added(remotes->host, old))
            return TRUE;
    }
    return FALSE;
}

/* Whether a bare `git push` or `git pull` may come to use the remote. */
static gboolean is_users(const AjGitRemotes *remotes, const char *remote)
{
    if (is_new(remotes, remote))
        return is_first(remotes->host, remote) || is_renamed(remotes, remote, "url");
    return known_url(remotes->host, remote, "url") != NULL && !was_added(remotes->host, remote);
}

static gboolean are_safe(char **urls, const char *project)
{
    for (; urls != NULL && *urls != NULL; urls++)
        if (!aj_git_url_is_safe(*urls, project))
            return FALSE;
    return TRUE;
}

/*
 * Git sends any server such a header, or what such a helper prints. Without a slash after it, the
 * host in insteadOf also matches the start of a longer one.
 */
static gboolean is_secret_for_all(const char *key, const char *value)
{
    g_autofree char *setting = g_strconcat(key, "=", value, NULL);

    return aj_text_matches("(?is)http\\.extraheader=.+|url\\.https?://[^/]*@[^/]*insteadof=.*|"
                           "credential\\.helper=(!(?!.*credential)|.*(password|token|-key)).*",
                           setting);
}

static void add_config(GPtrArray *paths, const char *directory, const char *name)
{
    char *path = g_str_has_prefix(name, "~/") ? aj_git_resolve(g_get_home_dir(), name + 2)
                                              : aj_git_resolve(directory, name);

    if (path != NULL)
        g_ptr_array_add(paths, path);
}

/* Also adds the files that `config`, which is at `path`, includes. */
static gboolean search_config(GHashTable *config, const char *path, GPtrArray *paths)
{
    g_autofree char *directory = g_path_get_dirname(path);
    g_autoptr(GList) keys = g_hash_table_get_keys(config);

    for (const GList *key = keys; key != NULL; key = key->next)
        for (char **value = g_hash_table_lookup(config, key->data); *value != NULL; value++)
            if (is_secret_for_all(key->data, *value))
                return TRUE;
            else if (aj_control_key_is_include(key->data))
                add_config(paths, directory, *value);
    return FALSE;
}

/* Whether the user's git would give a secret to a server that the jail chooses. */
static gboolean has_secret_for_all(const AjGitRemotes *remotes)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

    add_config(paths, "/etc", "gitconfig");
    add_config(paths, g_get_user_config_dir(), "git/config");
    add_config(paths, g_get_home_dir(), ".gitconfig");

    gboolean is_found = search_config(remotes->host, remotes->file->path, paths);
    for (guint i = 0; i < MIN(paths->len, MAX_CONFIGS) && !is_found; i++) {
        g_autoptr(GHashTable) config =
            aj_git_config_search(paths->pdata[i], "extraheader helper include insteadof");

        is_found = search_config(config, paths->pdata[i], paths);
    }
    return is_found || paths->len > MAX_CONFIGS;
}

/* A branch without an upstream uses origin, or else the only remote. */
static gboolean may_add(const AjGitRemotes *remotes, const char *remote)
{
    return aj_text_matches("\\w[-\\w.]*", remote) && !has_secret_for_all(remotes) &&
           are_safe(get(remotes->jail, remote, "url"), remotes->file->project) &&
           (is_first(remotes->host, remote) ||
            (strcmp(remote, "origin") != 0 && !remotes->has_only_added &&
             !is_in_use(remotes->host, remote)));
}

/* Whether the user's config will have a URL for a remote of the jail's, if only a disabled one. */
static gboolean will_exist(const AjGitRemotes *remotes, const char *remote)
{
    return get(remotes->jail, remote, "url") != NULL &&
           (!is_new(remotes, remote) || may_add(remotes, remote) ||
            is_renamed(remotes, remote, "url"));
}

/* Git takes an unknown name for a path. Where pushes go by default may only follow a rename. */
static gboolean may_name_remote(const AjGitRemotes *remotes, const char *key)
{
    const char *old = aj_git_config_get(remotes->host, key);
    const char *new = aj_git_config_get(remotes->jail, key);

    /* As after git push -u URL. No record would keep the password. */
    if (old != NULL && aj_text_matches("(?s)https?://[^/]*@.*", old))
        return FALSE;
    if (new == NULL)
        return g_str_has_prefix(key, "branch.") || get(remotes->jail, old, "url") == NULL ||
               aj_git_url_is_disabled(get(remotes->jail, old, "url"));
    if (g_str_has_suffix(key, ".remote"))
        return strcmp(new, ".") == 0 || (will_exist(remotes, new) && is_users(remotes, new));
    return old != NULL && will_exist(remotes, new) && is_users(remotes, new) &&
           aj_git_values_equal(known_url(remotes->host, old, "url"),
                               get(remotes->jail, new, "url"));
}

/* A branch that is made from origin/main tracks the remote that fetches to that name. */
static gboolean fetches_to_own_names(const char *remote, char **refspecs)
{
    g_autofree char *own = g_strdup_printf(":refs/remotes/%s/", remote);

    for (; *refspecs != NULL; refspecs++)
        if (strstr(*refspecs, own) == NULL)
            return FALSE;
    return TRUE;
}

static gboolean may_change_remote(const AjGitRemotes *remotes, const char *key, char **values)
{
    g_autofree char *remote = subsection_of(key);
    const char *variable = strrchr(key, '.') + 1;
    gboolean is_url = aj_text_matches(URL_KEY, key);

    if (is_url && remotes->has_only_added)
        return FALSE;
    if (values == NULL && (is_new(remotes, remote) || get(remotes->jail, remote, "url") == NULL))
        return TRUE;
    if (is_url && !is_new(remotes, remote))
        return keeps_url(remotes, remote, "url") && keeps_url(remotes, remote, "pushurl");
    if (values == NULL)
        return !keeps_url(remotes, remote, "url") ||
               aj_git_setting_is_inert(remotes->file, key, NULL);
    if (is_renamed(remotes, remote, variable))
        return TRUE;
    if (strcmp(variable, "fetch") == 0 && !fetches_to_own_names(remote, values) &&
        !is_users(remotes, remote))
        return FALSE;
    return will_exist(remotes, remote) &&
           (is_url ? are_safe(values, remotes->file->project)
                   : aj_git_setting_is_inert(remotes->file, key, values));
}

gboolean aj_git_remotes_has_only_added(const AjGitRemotes *remotes)
{
    g_autoptr(GList) keys = g_hash_table_get_keys(remotes->jail);
    gboolean has_added = FALSE;

    for (const GList *key = keys; key != NULL; key = key->next) {
        g_autofree char *remote = subsection_of(key->data);

        if (!aj_text_matches(URL_KEY, key->data))
            continue;
        if (will_exist(remotes, remote) && is_users(remotes, remote))
            return FALSE;
        has_added = TRUE;
    }
    return has_added;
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
        return values == NULL ||
               (!g_hash_table_contains(remotes->host, key) && !has_secret_for_all(remotes) &&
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
    if (is_jails && g_str_has_suffix(key, ".url") && !is_renamed(remotes, remote, "url")) {
        g_autofree char *added = added_url_key(remote);
        char **urls = get(remotes->jail, remote, "url");

        if (urls != NULL)
            g_hash_table_add(remotes->own, describe(remotes->jail, remote));
        if (!aj_git_config_set(text, added, is_first(remotes->host, remote) ? NULL : urls))
            return FALSE;
    }
    return aj_git_config_set(text, former,
                             is_jails || g_hash_table_contains(remotes->jail, key) ? NULL : known);
}

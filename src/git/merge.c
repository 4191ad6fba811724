#include "git/merge.h"

#include "common/text.h"
#include "git/config.h"
#include "git/settings.h"

enum {
    MAX_MERGED_KEYS = 200,
    MAX_HARMFUL_KEYS = 100,
    MAX_NEW_LINES = 2000, /* bounds the time spent on one config */
};

static gboolean is_in_section(gpointer key, gpointer unused, gpointer section)
{
    (void)unused;
    return g_str_has_prefix(key, section) && strchr((char *)key + strlen(section), '.') == NULL;
}

/* branch.*.remote must name a safe remote, since git takes an unknown name for a path. */
static gboolean names_a_remote(const char *name, GHashTable *jail, GHashTable *host,
                               const char *project)
{
    g_autofree char *key = g_strdup_printf("remote.%s.url", name);
    char **urls = g_hash_table_lookup(jail, key);

    return strcmp(name, ".") == 0 || g_hash_table_contains(host, key) ||
           (urls != NULL && aj_git_setting_may_merge(key, urls, TRUE, project));
}

/*
 * With extensions.worktreeConfig, core.bare and core.worktree must move to config.worktree. We do
 * not move them, so refuse it.
 */
static gboolean would_misplace_worktrees(const char *key, GHashTable *host)
{
    const char *bare = aj_git_config_get(host, "core.bare");

    return strcmp(key, "extensions.worktreeconfig") == 0 &&
           (g_hash_table_contains(host, "core.worktree") ||
            (bare != NULL && !aj_text_matches("(?i)false|no|off|0|", bare)));
}

static gboolean may_merge(const char *key, GHashTable *jail, GHashTable *host, GHashTable *own,
                          const char *project)
{
    char **values = g_hash_table_lookup(jail, key);
    g_autofree char *section = g_strndup(key, strrchr(key, '.') + 1 - key);
    gboolean is_new = g_hash_table_contains(own, section) ||
                      g_hash_table_find(host, is_in_section, section) == NULL;

    g_autofree char *url_key = g_strconcat(section, "url", NULL);
    char **urls = g_hash_table_lookup(jail, url_key);

    if (would_misplace_worktrees(key, host))
        return FALSE;
    if (values != NULL && g_str_has_prefix(key, "branch.") && g_str_has_suffix(key, ".remote") &&
        !names_a_remote(aj_git_config_get(jail, key), jail, host, project))
        return FALSE;
    /* If a new remote's URL is refused, so are its other settings. */
    if (!aj_git_setting_may_merge(key, values, is_new, project) ||
        (is_new && urls != NULL && !aj_git_setting_may_merge(url_key, urls, TRUE, project)))
        return FALSE;
    if (is_new)
        g_hash_table_add(own, g_steal_pointer(&section));
    return TRUE;
}

static void add_name(GString *names, const char *key)
{
    g_string_append_printf(names, "%s%s", names->len == 0 ? "" : ", ", key);
}

GString *aj_git_merge(const GString *base, GString *host, GString *jail, GHashTable *own,
                      const char *project)
{
    g_autoptr(GHashTable) bases = aj_git_config_parse(base);
    g_autoptr(GHashTable) hosts = aj_git_config_parse(host);
    g_autoptr(GHashTable) jails = aj_git_config_parse(jail);
    g_autoptr(GHashTable) none = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) by_jail =
        bases == NULL || hosts == NULL || jails == NULL ? NULL : aj_git_config_diff(bases, jails);

    if (by_jail == NULL || by_jail->len > MAX_MERGED_KEYS)
        return NULL;

    g_autoptr(GPtrArray) by_host = aj_git_config_diff(bases, hosts);
    g_autoptr(GString) dropped = g_string_new(NULL);

    if (by_host->len > 0)
        g_string_assign(jail, host->str);
    for (guint i = 0; i < by_jail->len; i++) {
        const char *key = by_jail->pdata[i];
        char **values = g_hash_table_lookup(jails, key);

        if (g_ptr_array_find_with_equal_func(by_host, key, g_str_equal, NULL))
            continue;
        if (by_host->len > 0 && !aj_git_config_set(jail, key, values))
            return NULL;
        if (!may_merge(key, jails, hosts, own != NULL ? own : none, project))
            add_name(dropped, key);
        else if (!aj_git_config_set(host, key, values))
            return NULL;
    }
    return g_steal_pointer(&dropped);
}

/* config.worktree may set only core.* and index.*, or it would bypass the rules for merging. */
static gboolean is_inert(const char *path, const char *key, char **values, const char *project)
{
    g_autofree char *git_directory = g_path_get_dirname(path);

    return (!g_str_has_suffix(path, ".worktree") || g_str_has_prefix(key, "core.") ||
            g_str_has_prefix(key, "index.")) &&
           aj_git_setting_is_inert(key, values, git_directory, project);
}

GString *aj_git_strip_unsafe(GString *text, const GString *before, const char *path,
                             const char *project)
{
    g_autoptr(GHashTable) accepted = before == NULL ? NULL : aj_git_config_parse(before);
    g_autoptr(GHashTable) now = text == NULL ? NULL : aj_git_config_parse(text);
    g_autoptr(GString) names = g_string_new(NULL);
    guint count = 0;
    guint lines = 0;

    if (now == NULL)
        return NULL;

    accepted = accepted != NULL ? accepted : g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) keys = aj_git_config_diff(accepted, now);

    for (guint i = 0; i < keys->len && count <= MAX_HARMFUL_KEYS; i++) {
        const char *key = keys->pdata[i];
        char **values = g_hash_table_lookup(now, key);

        if (values != NULL && (lines += g_strv_length(values)) > MAX_NEW_LINES)
            return NULL;
        if (values == NULL || is_inert(path, key, values, project))
            continue;
        if (!aj_git_config_set(text, key, g_hash_table_lookup(accepted, key)))
            return NULL;
        add_name(names, key);
        count++;
    }
    return count > MAX_HARMFUL_KEYS ? NULL : g_steal_pointer(&names);
}

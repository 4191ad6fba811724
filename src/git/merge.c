#include "git/merge.h"

#include "common/path.h"
#include "common/text.h"
#include "git/config.h"
#include "git/remotes.h"

enum {
    MAX_MERGED_KEYS = 200,
    MAX_HARMFUL_KEYS = 100,
    MAX_NEW_LINES = 2000, /* bounds the time spent on one config */
};

typedef struct {
    GHashTable *from;
    GHashTable *to;
    GPtrArray *keys;
} Changes;

static void changes_clear(Changes *changes)
{
    g_clear_pointer(&changes->keys, g_ptr_array_unref);
    g_clear_pointer(&changes->from, g_hash_table_unref);
    g_clear_pointer(&changes->to, g_hash_table_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Changes, changes_clear)

static gboolean find_changes(Changes *changes, const GString *from, const GString *to)
{
    changes->from = aj_git_config_parse(from);
    changes->to = aj_git_config_parse(to);
    if (changes->from == NULL || changes->to == NULL)
        return FALSE;

    changes->keys = aj_git_config_diff(changes->from, changes->to);
    for (guint i = changes->keys->len; i > 0; i--)
        if (aj_git_key_is_record(changes->keys->pdata[i - 1]))
            g_ptr_array_remove_index(changes->keys, i - 1);
    return changes->keys->len <= MAX_MERGED_KEYS;
}

static void add_name(GString *names, const char *key)
{
    g_string_append_printf(names, "%s%s", names->len == 0 ? "" : ", ", key);
}

GString *aj_git_name_changes(const GString *from, const GString *to)
{
    g_auto(Changes) changes = { 0 };
    GString *names = find_changes(&changes, from, to) ? g_string_new(NULL) : NULL;

    for (guint i = 0; names != NULL && i < changes.keys->len; i++)
        add_name(names, changes.keys->pdata[i]);
    return names;
}

static void add_conflict(GString *conflicts, const char *key, const char *value)
{
    g_autofree char *text = g_strdup_printf("%s (the jail's: %s)", key, value ? value : "unset");

    if (conflicts->len < AJ_GIT_CONFIG_MAX_BYTES && strstr(conflicts->str, text) == NULL)
        add_name(conflicts, text);
}

gboolean aj_git_apply(GString *text, const GString *from, const GString *to, GString *conflicts)
{
    g_auto(Changes) changes = { 0 };
    g_autoptr(GHashTable) present = aj_git_config_parse(text);

    if (present == NULL || !find_changes(&changes, from, to))
        return FALSE;
    for (guint i = 0; i < changes.keys->len; i++) {
        const char *key = changes.keys->pdata[i];
        char **values = g_hash_table_lookup(present, key);
        char **wanted = g_hash_table_lookup(changes.to, key);
        g_autofree char *former = aj_git_former_url_key(key);

        if (aj_git_values_equal(values, wanted))
            continue;
        if (!aj_git_values_equal(values, g_hash_table_lookup(changes.from, key)))
            add_conflict(conflicts, key, aj_git_config_get(changes.to, key));
        else if (!aj_git_config_set(text, key, wanted) ||
                 (former != NULL && !aj_git_config_set(text, former, NULL)))
            return FALSE;
    }
    return TRUE;
}

/* These keys in a config.worktree add to the main config, which is not at hand to judge them. */
static gboolean bypasses_config(const AjGitConfigFile *file, const char *key)
{
    return g_str_has_suffix(file->path, ".worktree") &&
           (aj_git_remotes_cover(key) || g_str_has_prefix(key, "extensions."));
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

static gboolean may_merge(const AjGitRemotes *remotes, const char *key, char **values)
{
    if (bypasses_config(remotes->file, key) || would_misplace_worktrees(key, remotes->host))
        return FALSE;
    return aj_git_remotes_cover(key) ? aj_git_remotes_may_change(remotes, key)
                                     : aj_git_setting_is_inert(remotes->file, key, values);
}

GString *aj_git_merge(GString *host, const GString *jail, GHashTable *own, const char *path,
                      const char *project)
{
    g_auto(Changes) changes = { 0 };
    g_autoptr(GHashTable) none = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) refused = g_string_new(NULL);
    const AjGitConfigFile file = { path, project, TRUE };

    if (!find_changes(&changes, host, jail))
        return NULL;

    AjGitRemotes remotes = { &file, changes.from, changes.to, own != NULL ? own : none, FALSE };
    remotes.has_only_added = aj_git_remotes_has_only_added(&remotes);
    for (guint i = 0; i < changes.keys->len; i++) {
        const char *key = changes.keys->pdata[i];
        char **values = g_hash_table_lookup(changes.to, key);
        g_autofree char *former = aj_git_former_url_key(key);
        gboolean is_accepted = may_merge(&remotes, key, values);

        if ((is_accepted && !aj_git_config_set(host, key, values)) ||
            !aj_git_remotes_record(&remotes, host, key, is_accepted))
            return NULL;
        /* A config that is written in place comes back with the URL that was disabled in it. */
        if (!is_accepted && (former == NULL || !aj_git_url_is_disabled(values)))
            add_name(refused, key);
    }
    return g_steal_pointer(&refused);
}

static GString *strip(GString *text, const GString *before, const AjGitConfigFile *file)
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
        if (values == NULL ||
            (!bypasses_config(file, key) && aj_git_setting_is_inert(file, key, values)))
            continue;
        if (!aj_git_config_set(text, key, g_hash_table_lookup(accepted, key)))
            return NULL;
        add_name(names, key);
        count++;
    }
    return count > MAX_HARMFUL_KEYS ? NULL : g_steal_pointer(&names);
}

GString *aj_git_strip_unsafe(GString *text, const GString *before, const char *path,
                             const char *project)
{
    const char *name = aj_path_beneath(path, project);
    gboolean is_nested = name != NULL && !g_str_has_prefix(name, ".git/");
    /* Even a new config.worktree overrides the user's config. */
    gboolean overrides_users =
        !is_nested && g_str_has_suffix(path, ".worktree") && strstr(path, "/modules/") == NULL;

    if (text == NULL || before == NULL || before->len == 0 || !g_str_has_suffix(path, "/config") ||
        is_nested)
        return strip(text, before, &(AjGitConfigFile){ path, project, overrides_users });

    g_autoptr(GString) merged = aj_text_copy(before);
    GString *refused = aj_git_merge(merged, text, NULL, path, project);

    if (refused != NULL && refused->len > 0)
        g_string_assign(text, merged->str);
    return refused;
}

#include "plan/git_secrets.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/lookup_error.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/config.h"
#include "git/control_files.h"
#include "plan/git_mounts.h"
#include "protocol/parse_client.h"

enum {
    MAX_DEPTH = 10, /* of directories in a git directory */
};

typedef struct {
    AjPlan *plan;
    GHashTable *seen;
    GPtrArray *named; /* the real paths that links and includes lead to; they are searched last */
} Search;

/* A rule of the user's that shows the file, or opens its git directory, is about the real file. */
static gboolean is_users_choice(const AjGrant *grant, const char *directory)
{
    if (aj_rule_is_built_in(grant->rule) || grant->verdict == AJ_VERDICT_PROTECT)
        return FALSE;
    return !S_ISDIR(grant->place.status.st_mode) ||
           (grant->verdict == AJ_VERDICT_WRITE && strcmp(grant->place.real, directory) == 0 &&
            aj_is_git_directory(directory));
}

/* `otherwise` is the answer for a file that the redactor cannot read. */
static gboolean holds_secret(const char *path, const GString *text, gboolean otherwise)
{
    if (!aj_git_config_may_hold_secret(text))
        return FALSE;

    g_auto(GStrv) answer =
        aj_parse(AJ_PARSE_REDACT, text->str, text->len, (const char *[]){ "git", path, NULL });
    return answer == NULL || g_strv_length(answer) < 2 ? otherwise : answer[2] != NULL;
}

static AjGrant *impose(AjFileMap *files, const char *real, AjVerdict verdict, const char *reason)
{
    AjGrant *grant = aj_file_map_imply(files, real, verdict, FALSE, reason);

    aj_file_map_impose(files, grant);
    return grant;
}

gboolean aj_git_secrets_are_redacted(const AjPlan *plan)
{
    return (plan->features & AJ_HAS_MOUNTS) &&
           aj_policy_number(plan->policy, AJ_SETTING_NETWORK) != AJ_NETWORK_HOST;
}

static gboolean can_copy(const AjPlan *plan, const char *real)
{
    const AjPlan *start = plan->start;
    const char *common = plan->repository.common_directory;

    if (plan == start)
        return TRUE;
    /* A review's copy goes into the overlay, before that is mounted. */
    if (aj_path_find_above(start->overlaid, real) >= 0)
        return g_ptr_array_find_with_equal_func(start->secret_git_configs, real, g_str_equal, NULL);
    if (start->overlaid->len > 0 && common != NULL && aj_path_beneath(real, common) != NULL)
        return TRUE;
    /* The directory for other copies is made at the start, and only if there are some. */
    return aj_layout_has_git_copies(start->layout);
}

/* Git replaces a config by a rename, which a mask would refuse. So it gets a copy if it can. */
static void restrict_config(AjPlan *plan, const char *real, const GString *text)
{
    static const char reason[] = "git settings that hold a secret";
    AjFileMap *files = plan->files;

    if (!aj_git_secrets_are_redacted(plan)) {
        g_ptr_array_add(plan->warnings,
                        g_strdup_printf("the jail can read the secret in %s, %s", real,
                                        plan->features & AJ_HAS_MOUNTS
                                            ? "since a placeholder needs the allowlist"
                                            : "which is not redacted without namespaces; move it "
                                              "to ~/.gitconfig, which is"));
        return;
    }

    g_autofree char *directory = g_path_get_dirname(real);
    const AjGrant *around = aj_file_map_lookup(files, directory);
    g_autoptr(GHashTable) parsed = text == NULL ? NULL : aj_git_config_parse(text);

    if (parsed != NULL && can_copy(plan, real) && around != NULL &&
        around->verdict == AJ_VERDICT_WRITE) {
        if (!g_hash_table_contains(files->winners, AJ_GIT_SCRATCH))
            impose(files, AJ_GIT_SCRATCH, AJ_VERDICT_PRIVATE, reason)->scratch = "git";

        AjGrant *grant = g_hash_table_lookup(files->winners, real);
        grant = grant != NULL ? grant : impose(files, real, AJ_VERDICT_PROTECT, reason);
        if (aj_git_mount_kind(files, grant) == AJ_MOUNT_GIT_CONFIG) {
            grant->format = "git";
            g_ptr_array_add(plan->secret_git_configs, g_strdup(real));
            return;
        }
    }
    impose(files, real, AJ_VERDICT_REDACT, reason)->format = "git";
}

static void add_named(Search *search, const char *base, const char *name)
{
    char *real = aj_git_resolve(base, name);

    if (real != NULL)
        g_ptr_array_add(search->named, real);
}

/* A jail's link or include can name any file, so such a one is never hidden for being no config. */
static void search_config(Search *search, const char *path, gboolean is_named)
{
    AjPlan *plan = search->plan;
    const AjGrant *grant = aj_file_map_lookup(plan->files, path);

    if (!aj_grant_shows_host(grant) || g_file_test(path, G_FILE_TEST_IS_DIR) ||
        !g_hash_table_add(search->seen, g_strdup(path)))
        return;

    g_autofree char *directory = g_path_get_dirname(path);
    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, path, AJ_GIT_CONFIG_MAX_BYTES);

    if (text == NULL)
        aj_lookup_error_note(path);
    if (aj_file_map_plans(plan->files, path) &&
        (text != NULL ? holds_secret(path, text, !is_named) : errno == EFBIG && !is_named) &&
        !is_users_choice(grant, directory))
        restrict_config(plan, path, text);

    g_autoptr(GHashTable) config = aj_git_config_search(path, "[include");
    g_autoptr(GList) keys = g_hash_table_get_keys(config);

    for (const GList *key = keys; key != NULL; key = key->next)
        for (char **value = g_hash_table_lookup(config, key->data);
             *value != NULL && aj_control_key_is_include(key->data); value++)
            if (g_str_has_prefix(*value, "~/"))
                add_named(search, plan->files->home, *value + 2);
            else
                add_named(search, directory, *value);
}

static void search_entry(Search *search, const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);

    if (g_file_test(path, G_FILE_TEST_IS_SYMLINK))
        add_named(search, directory, name);
    else
        search_config(search, path, FALSE);
}

/* Returns FALSE if there is nothing to hide it with, or no need. */
static gboolean hide(AjPlan *plan, const char *path, const char *reason)
{
    const AjGrant *grant = aj_file_map_lookup(plan->files, path);

    return (plan->features & AJ_HAS_MOUNTS) && aj_grant_shows_host(grant) &&
           impose(plan->files, path, AJ_VERDICT_HIDE, reason) != NULL;
}

/* As with credential.helper = store --file=.git/credentials. */
static void hide_credentials(AjPlan *plan, const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);

    if (S_ISREG(aj_tree_look(path).st_mode) && !g_hash_table_contains(plan->files->winners, path))
        hide(plan, path, "passwords that git has stored");
}

/*
 * Searches a git directory, with those of its submodules and worktrees. An earlier jail may have
 * removed HEAD, so that it does not look like one, or closed a directory with chmod.
 */
static void search_directory(Search *search, const char *base, const char *name, int depth)
{
    static const char *const history[] = { "hooks", "lfs",      "logs", "objects",
                                           "refs",  "rr-cache", NULL };
    AjPlan *plan = search->plan;
    g_autofree char *path = g_build_filename(base, name, NULL);
    aj_autofd int fd = aj_tree_open(AT_FDCWD, path, O_PATH | O_DIRECTORY);

    if (fd < 0 || depth > MAX_DEPTH || !g_hash_table_add(search->seen, g_strdup(path)))
        return;

    g_autoptr(GPtrArray) names = aj_tree_list(fd);
    if (names == NULL &&
        !(errno == EACCES && hide(plan, path, "git's files that cannot be listed")))
        aj_lookup_error_note(path);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        const char *entry = names->pdata[i];

        /* With an editor's backups. A lock comes and goes too fast for a mask. */
        if (aj_text_matches("(?s)[.#]?config(?!.*\\.lock$).*", entry))
            search_entry(search, path, entry);
        else if (g_str_has_suffix(entry, "credentials"))
            hide_credentials(plan, path, entry);
        if (depth == 0 ? strcmp(entry, "modules") == 0 || strcmp(entry, "worktrees") == 0
                       : !g_strv_contains(history, entry) || !aj_tree_has(path, "HEAD"))
            search_directory(search, path, entry, depth + 1);
    }
}

void aj_git_secrets_find(AjPlan *plan)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) places = g_ptr_array_new();
    const GPtrArray *candidates = plan->files->candidates;
    g_autoptr(GPtrArray) named = g_ptr_array_new_with_free_func(g_free);
    Search search = { plan, seen, named };

    g_ptr_array_add(places, (gpointer)plan->policy->context->project);
    /* Such as a sibling repository that --read names. */
    for (guint i = 0; i < candidates->len; i++) {
        const AjGrant *grant = candidates->pdata[i];

        if (!aj_rule_is_built_in(grant->rule) && S_ISDIR(grant->place.status.st_mode))
            g_ptr_array_add(places, grant->place.real);
    }

    add_named(&search, "/etc", "gitconfig");
    if (plan->repository.common_directory != NULL)
        search_directory(&search, plan->repository.common_directory, NULL, 0);
    for (guint i = 0; i < places->len; i++) {
        search_directory(&search, places->pdata[i], ".git", 0);
        if (i > 0 && aj_is_git_directory(places->pdata[i]))
            search_entry(&search, places->pdata[i], "config");
    }
    for (guint i = 0; i < plan->files->repositories->len; i++)
        search_directory(&search, plan->files->repositories->pdata[i], NULL, 0);
    for (guint i = 0; i < named->len; i++)
        search_config(&search, named->pdata[i], TRUE);
}

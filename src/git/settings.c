#include "git/settings.h"

#include "common/path.h"
#include "common/text.h"
#include "git/repository.h"

#define NAME "\\w[-\\w.]*"
#define REF "refs/[-\\w./*+@#\\x80-\\xff]+"
#define BOOLEAN "(?i)true|false|yes|no|on|off|0|1"
#define HOST "([-\\w.%]+@)?(\\w[-\\w.]*|\\[[\\da-fA-F:]+\\])"
#define NETWORK_URL                                                                                \
    "(https?|ssh|git)://(?!-)" HOST "(:\\d+)?/[!-~]*|(?!-)" HOST ":(?![-:]|//)[!-~]+"
#define ANY "(?s).*"

enum {
    MAX_VALUES = 50,
};

typedef struct {
    const char *key;
    const char *value;
} Pattern;

static const Pattern mergeable[] = {
    { "branch\\..+\\.remote", NAME "|\\." },
    { "branch\\..+\\.merge", REF },
    { "branch\\..+\\.rebase", BOOLEAN "|merges" },
    { "branch\\..+\\.(description|vscode-merge-base|gh-merge-base)", ANY },
    { "remote\\." NAME "\\.fetch", "\\+?" REF ":refs/remotes/[-\\w./*+@]+" },
    { "submodule\\..+\\.active", BOOLEAN },
    /* For a sparse checkout. */
    { "extensions\\.worktreeconfig", "true" },
    { "core\\.repositoryformatversion", "1" },
    { "lfs\\.repositoryformatversion", "0" },
    { 0 },
};

static const Pattern inert[] = {
    { "core\\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|"
      "precomposeunicode|autocrlf|safecrlf|eol|sparsecheckout(cone)?|untrackedcache|longpaths|"
      "quotepath|compression|abbrev)",
      ANY },
    { "core\\.fsmonitor", "(?i)false|0|" },
    { "core\\.hookspath", "/dev/null" },
    { "(extensions|index|advice|color|pack)\\.[^.]+|branch\\..+\\.(remote|pushremote)",
      "(?!.*::)[^-].*" },
    { "user\\.(name|email)|init\\.defaultbranch|pull\\.(rebase|ff)|fetch\\.prune|gc\\.auto|"
      "maintenance\\.auto|push\\.(default|autosetupremote)|(commit|tag)\\.gpgsign|submodule\\."
      "active",
      ANY },
    { "remote\\..+\\.(fetch|promisor|partialclonefilter|tagopt|mirror|prune|gh-resolved)", ANY },
    { "(remote|submodule)\\..+\\.url", "(?!ext::|fd::)[^-].*" },
    { 0 },
};

static gboolean is_listed(const Pattern *pattern, const char *key, const char *value)
{
    for (; pattern->key != NULL; pattern++)
        if (aj_text_matches(pattern->key, key) && aj_text_matches(pattern->value, value))
            return TRUE;
    return FALSE;
}

/* The path must pass through no link, since the jail can retarget a link in the project. */
static gboolean stays_in(const char *project, const char *base, const char *path)
{
    g_autofree char *spelled = g_build_filename(*path == '/' ? "/" : base, path, NULL);
    g_autofree char *plain = g_canonicalize_filename(spelled, NULL);
    g_autofree char *real = realpath(spelled, NULL);

    return aj_path_beneath(plain, project) != NULL && (real == NULL || strcmp(real, plain) == 0);
}

/*
 * Whether `path` is the checkout of a submodule in another worktree. Git sets core.worktree just
 * before it fills that directory, so an empty one counts too.
 */
static gboolean is_own_checkout(const char *git_directory, const char *path)
{
    g_autofree char *tree = g_canonicalize_filename(path, git_directory);
    g_autofree char *target = aj_repository_follow(tree);
    g_autoptr(GDir) listing = g_dir_open(tree, 0, NULL);

    return strstr(git_directory, "/worktrees/") != NULL &&
           strstr(git_directory, "/modules/") != NULL &&
           (target != NULL ? strcmp(target, git_directory) == 0
                           : listing != NULL && g_dir_read_name(listing) == NULL);
}

gboolean aj_git_setting_is_inert(const char *key, char **values, const char *git_directory,
                                 const char *project)
{
    for (; *values != NULL; values++)
        if (strcmp(key, "core.worktree") == 0
                ? !stays_in(project, git_directory, *values) &&
                      !is_own_checkout(git_directory, *values)
                : !is_listed(mergeable, key, *values) && !is_listed(inert, key, *values))
            return FALSE;
    return TRUE;
}

/* A push to a repository in the project would run hooks that the jail has put there. */
static gboolean is_safe_url(const char *url, const char *project)
{
    const char *path = g_str_has_prefix(url, "file://") ? url + strlen("file://") : url;

    if (!aj_text_matches("(\\.\\./)*+/?(\\w[-\\w.+@ ]*+/?|\\.\\w[-\\w.]*+/?)++", path))
        return aj_text_matches(NETWORK_URL, url);

    g_autofree char *plain = g_canonicalize_filename(path, project);
    g_autofree char *real = realpath(plain, NULL);
    return aj_path_beneath(plain, project) == NULL && aj_path_beneath(plain, "/proc") == NULL &&
           (real == NULL || aj_path_beneath(real, project) == NULL);
}

gboolean aj_git_setting_may_merge(const char *key, char **values, gboolean is_new,
                                  const char *project)
{
    gboolean is_url = aj_text_matches("remote\\." NAME "\\.url|submodule\\..+\\.url", key);

    if (values == NULL)
        return g_str_has_prefix(key, "branch.") ? strchr(key + strlen("branch."), '.') != NULL
                                                : is_new;

    if (g_strv_length(values) > MAX_VALUES)
        return FALSE;
    for (; *values != NULL; values++)
        if (is_url ? !is_new || !is_safe_url(*values, project)
                   : !is_listed(mergeable, key, *values))
            return FALSE;
    return TRUE;
}

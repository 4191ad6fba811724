#include "git/settings.h"

#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/repository.h"

#define REF "refs/[-\\w./*+@#\\x80-\\xff]+"
/* A longer user name may be a token or a placeholder. */
#define HOST "([-\\w.%]{1,15}@)?(\\w[-\\w.]*|\\[[\\da-fA-F:]+\\])"
#define NETWORK_URL                                                                                \
    "(https?|ssh|git)://(?!-)" HOST "(:\\d+)?/[!-~]*|(?!-)" HOST ":(?![-:]|//)[!-~]+"
#define SIGNING "(commit|tag)\\.gpgsign|tag\\.forcesignannotated"
#define ANY "(?s).*"
/*
 * An alias needs no "!" to run a program: `rebase --exec` and `-c core.pager=` do too. The options
 * --output and --ext-diff, which git lets one shorten, name a file or run a program. An alias can
 * replace one of the user's, so a command that can destroy work may have no arguments.
 */
#define PLAIN_ALIAS                                                                                \
    "add|branch|checkout|commit|reflog|restore|stash|switch|tag|"                                  \
    "(?s)(?!.* --(ou|ex|te))(blame|diff|log|shortlog|show|status)( +[-\\w=:.,%@^+]+| "             \
    "+--(pretty|format)=(format:)?'[^']*')*"

enum {
    MAX_VALUES = 50,
};

typedef enum {
    ANYWHERE,
    NEVER_REMOVED, /* without it, git would misread the repository or stop signing */
    NOT_IN_USERS,  /* in the user's repository, it would undo or redirect what the user set up */
} Scope;

/*
 * From git-config(1). Left out on purpose are settings that name a program, a tool, a file or a
 * server; that turn off a check, such as transfer.fsckObjects; and that make git delete more, such
 * as gc.pruneExpire. So is rebase.instructionFormat, which can add lines to a todo list.
 */
static const struct {
    const char *key;
    const char *value;
    Scope scope;
} inert[] = {
    { "(user|author|committer)\\.(name|email)|user\\.useconfigonly", ANY, ANYWHERE },
    { "(advice|color|column|feature|grep|i18n|index|log|pack|pretty|rerere|stash|status|"
      "versionsort)\\..+",
      ANY, ANYWHERE },
    { "core\\.(abbrev|autocrlf|bigfilethreshold|checkroundtripencoding|checkstat|commentchar|"
      "commentstring|commitgraph|(loose)?compression|deltabasecachelimit|eol|filemode|ignorecase|"
      "longpaths|multipackindex|packedgit(limit|windowsize)|precomposeunicode|preloadindex|"
      "quotepath|safecrlf|sparsecheckout(cone)?|splitindex|symlinks|trustctime|untrackedcache|"
      "warnambiguousrefs|whitespace)",
      ANY, ANYWHERE },
    { "add\\.ignoreerrors|am\\.(keepcr|threeway)|apply\\.(ignore)?whitespace|"
      "blame\\.(blankboundary|coloring|date|mark\\w+|show\\w+)|"
      "checkout\\.(guess|thresholdforparallelism|workers)|"
      "commit\\.(cleanup|status|verbose)|init\\.defaultbranch|interactive\\.singlekey|"
      "revert\\.reference|tag\\.sort|worktree\\.guessremote",
      ANY, ANYWHERE },
    { "diff\\.(algorithm|autorefreshindex|colormoved(ws)?|(interhunk)?context|dirstat|"
      "ignoresubmodules|indentheuristic|(mnemonic|no)prefix|relative|renamelimit|renames|"
      "stat(graph|name)width|submodule|suppressblankempty|wserrorhighlight|(.+\\.)?wordregex|"
      ".+\\.xfuncname)|(diff|merge)tool\\.prompt|mergetool\\.keepbackup|"
      "format\\.(coverletter|numbered|pretty|signoff|subjectprefix|thread)",
      ANY, ANYWHERE },
    { "merge\\.(autostash|branchdesc|conflictstyle|defaulttoupstream|directoryrenames|ff|log|"
      "renamelimit|renames|renormalize|stat|suppressdest|verbosity)|pull\\.(autostash|ff|rebase)|"
      "rebase\\.(abbreviatecommands|autosquash|autostash|backend|forkpoint|missingcommitscheck|"
      "rebasemerges|stat|updaterefs)",
      ANY, ANYWHERE },
    { "fetch\\.(negotiationalgorithm|output|parallel|prune|recursesubmodules|showforcedupdates|"
      "writecommitgraph)|push\\.(autosetupremote|followtags|negotiate|useforceifincludes)|"
      "http\\.(lowspeed(limit|time)|maxrequests|postbuffer|version)|protocol\\.version|"
      "gc\\.(aggressive(depth|window)|auto|autodetach|autopacklimit|writecommitgraph)|"
      "maintenance\\.auto|lfs\\.(concurrenttransfers|fetch(in|ex)clude|.+\\.(access|locksverify))",
      ANY, ANYWHERE },
    /* The other values push to a branch of another name, or push other branches too. */
    { "push\\.default", "current|nothing|simple", ANYWHERE },
    { SIGNING, "true", NEVER_REMOVED },
    { "alias\\.[^.]+", PLAIN_ALIAS, ANYWHERE },
    { "branch\\.(autosetup(merge|rebase)|sort|.+\\.(description|rebase|(vscode|gh)-merge-base))",
      ANY, ANYWHERE },
    { "branch\\..+\\.merge", REF, ANYWHERE },
    { "remote\\..+\\.fetch", "\\+?" REF ":refs/remotes/[-\\w./*+@]+|\\^" REF, ANYWHERE },
    { "remote\\..+\\.(prune|skipdefaultupdate|skipfetchall|tagopt)", ANY, ANYWHERE },
    { "submodule\\.(active|fetchjobs|.+\\.(active|branch|fetchrecursesubmodules|ignore))", ANY,
      ANYWHERE },
    { "submodule\\..+\\.update", "checkout|merge|none|rebase", ANYWHERE },
    { "lfs\\.repositoryformatversion", "0", ANYWHERE },
    /* A sparse checkout sets these two. */
    { "extensions\\.worktreeconfig", "true", NEVER_REMOVED },
    { "core\\.repositoryformatversion", "1", NEVER_REMOVED },

    { "core\\.(bare|logallrefupdates|repositoryformatversion)", ANY, NOT_IN_USERS },
    { "core\\.(fsync\\w*|sharedrepository)|repack\\.\\w+|"
      "receive\\.(autogc|deny(deletes|nonfastforwards))|(fetch|receive|transfer)\\.unpacklimit",
      ANY, NOT_IN_USERS },
    { "remote\\..+\\.gh-resolved", ANY, NOT_IN_USERS },
    { "checkout\\.defaultremote|push\\.default|submodule\\.recurse|" SIGNING, ANY, NOT_IN_USERS },
    { "core\\.fsmonitor", "(?i)false|0|", NOT_IN_USERS },
    { "core\\.hookspath", "/dev/null", NOT_IN_USERS },
    { "extensions\\.[^.]+|branch\\..+\\.(push)?remote", "(?!.*::)[^-].*", NOT_IN_USERS },
    { "remote\\..+\\.(fetch|mirror|partialclonefilter|promisor)", ANY, NOT_IN_USERS },
    { "(remote|submodule)\\..+\\.url", "(?!ext::|fd::)[^-].*", NOT_IN_USERS },
};

/* `value` is NULL for a removal. */
static gboolean is_listed(const AjGitConfigFile *file, const char *key, const char *value)
{
    for (gsize i = 0; i < G_N_ELEMENTS(inert); i++)
        if ((inert[i].scope != NOT_IN_USERS || !file->is_users) &&
            aj_text_matches(inert[i].key, key) &&
            (value == NULL ? inert[i].scope != NEVER_REMOVED
                           : aj_text_matches(inert[i].value, value)))
            return TRUE;
    return FALSE;
}

/* The path must pass through no link, since the jail can retarget a link in the project. */
static gboolean stays_in(const char *project, const char *base, const char *path)
{
    g_autofree char *spelled = g_build_filename(*path == '/' ? "/" : base, path, NULL);
    g_autofree char *plain = g_canonicalize_filename(spelled, NULL);
    g_autofree char *real = aj_tree_realpath(spelled);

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

/* Git itself sets and removes core.worktree only for a submodule, as in `git mv`. */
static gboolean is_inert_worktree(const AjGitConfigFile *file, const char *value)
{
    g_autofree char *git_directory = g_path_get_dirname(file->path);

    return (!file->is_users || strstr(git_directory, ".git/modules/") != NULL) &&
           (value == NULL || stays_in(file->project, git_directory, value) ||
            is_own_checkout(git_directory, value));
}

static gboolean is_inert(const AjGitConfigFile *file, const char *key, const char *value)
{
    return strcmp(key, "core.worktree") == 0 ? is_inert_worktree(file, value)
                                             : is_listed(file, key, value);
}

gboolean aj_git_setting_is_inert(const AjGitConfigFile *file, const char *key, char **values)
{
    if (values == NULL)
        return is_inert(file, key, NULL);
    if (file->is_users && g_strv_length(values) > MAX_VALUES)
        return FALSE;
    for (; *values != NULL; values++)
        if (!is_inert(file, key, *values))
            return FALSE;
    return TRUE;
}

/* A push to a repository in the project would run hooks that the jail has put there. */
gboolean aj_git_url_is_safe(const char *url, const char *project)
{
    const char *path = g_str_has_prefix(url, "file://") ? url + strlen("file://") : url;

    if (!aj_text_matches("(\\.\\./)*+/?(\\w[-\\w.+@ ]*+/?|\\.\\w[-\\w.]*+/?)++", path))
        return aj_text_matches(NETWORK_URL, url);

    g_autofree char *plain = g_canonicalize_filename(path, project);
    g_autofree char *real = aj_tree_realpath(plain);
    return aj_path_beneath(plain, project) == NULL && aj_path_beneath(plain, "/proc") == NULL &&
           (real == NULL || aj_path_beneath(real, project) == NULL);
}

#include "changes/git_vetting.h"

#include <fcntl.h>

#include "changes/checkouts.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/config.h"
#include "git/merge.h"

/* Paths in a git directory. */
#define OBJECTS "objects/([0-9a-f]{2}/[0-9a-f]+|pack/[-\\w]+\\.\\w+)|lfs/objects/.+"
#define FILES                                                                                      \
    OBJECTS                                                                                        \
    "|(\\w+_)?HEAD|MERGE_(MSG|MODE|RR|AUTOSTASH)|SQUASH_MSG|AUTO_MERGE|BISECT_\\w+|index|"         \
    "sharedindex\\.\\w+|packed-refs|shallow|description|locked|config(\\.worktree)?|"              \
    "commondir|gitdir|(refs|logs|reftable|rr-cache)/.+|info/(exclude|sparse-checkout)"
#define DIRECTORIES                                                                                \
    "(?!.*\\.lock$)((objects|refs|logs|rr-cache|lfs|modules|worktrees)(/"                          \
    ".+)?|reftable|info|hooks|branches)"
/* Caches, and what git keeps only while it works. */
#define PASSING                                                                                    \
    ".+\\.lock|FETCH_HEAD|\\w+_EDITMSG|gc\\.(pid|log)|info/refs|hooks/[-\\w]+\\.sample|"           \
    "lfs/(tmp|logs|cache)/.+|objects/(info/(packs|commit-graph.*)|(.+/)?\\.?tmp[-_].*|"            \
    "pack/(multi-pack-index.*|.+\\.(bitmap|rev)))"
/* What the common directory holds for the main checkout alone. */
#define MAIN_CHECKOUTS                                                                             \
    "(\\w+_)?HEAD|MERGE_\\w+|SQUASH_MSG|AUTO_MERGE|BISECT_\\w+|index|sharedindex\\.\\w+|config\\." \
    "worktree|logs/HEAD|info/sparse-checkout|(modules|rebase-\\w+|sequencer)(/.*)?"

/* A directory that git could take for a repository, on either side or with parts from both. */
typedef struct {
    AjChange *top;
    /* A .git, or a submodule's or worktree's part of one. Another's files may be anybody's. */
    gboolean is_proper;
    gboolean is_removed;   /* by the jail */
    gboolean is_assembled; /* the jail has completed it around settings or hooks that were there */
    gboolean is_foreign;   /* it belongs to a checkout that is not under review */
    gboolean has_foreign_checkout; /* it is shared with such a one, which is the main one */
} Repository;

typedef struct {
    const AjChanges *changes;
    GArray *around; /* Repository, the innermost last */
} Vetting;

typedef struct {
    AjSide first;
    AjSide last;
} Sides;

static const Sides users = { AJ_SIDE_USER, AJ_SIDE_USER };
static const Sides jails = { AJ_SIDE_JAIL, AJ_SIDE_JAIL };
static const Sides either = { AJ_SIDE_USER, AJ_SIDE_JAIL };

static gboolean has(const Vetting *vetting, Sides sides, const AjChange *directory,
                    const char *name)
{
    g_autofree char *path = g_build_filename(directory->path, name, NULL);

    for (AjSide side = sides.first; side <= sides.last; side++)
        if (aj_changes_look(vetting->changes, side, path).mode != 0)
            return TRUE;
    return FALSE;
}

static gboolean has_history(const Vetting *vetting, Sides sides, const AjChange *directory)
{
    return has(vetting, sides, directory, "objects") && has(vetting, sides, directory, "refs");
}

static gboolean is_repository(const Vetting *vetting, Sides sides, const AjChange *directory)
{
    return has(vetting, sides, directory, "HEAD") &&
           (has(vetting, sides, directory, "commondir") || has_history(vetting, sides, directory));
}

static gboolean is_dot_git(const AjChange *change)
{
    return g_ascii_strcasecmp(change->name, ".git") == 0;
}

static gboolean had_settings_or_hooks(const Vetting *vetting, const AjChange *directory)
{
    g_autofree char *path = g_build_filename(directory->path, "hooks", NULL);
    aj_autofd int hooks = aj_tree_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW);
    g_autoptr(GPtrArray) names = aj_tree_list(hooks);

    return has(vetting, users, directory, "config") ||
           has(vetting, users, directory, "config.worktree") ||
           has(vetting, users, directory, "commondir") ||
           (hooks >= 0 && (names == NULL || names->len > 0));
}

static gboolean is_projects(const AjReview *review, const AjChange *directory)
{
    return strcmp(directory->path, review->common_directory) == 0 ||
           strcmp(directory->path, review->git_directory) == 0;
}

/* As by `rm -rf .git; git init`. */
static gboolean is_begun_anew(const Vetting *vetting, const AjChange *directory)
{
    const AjChange *objects = aj_changes_find(vetting->changes, directory->path, "objects");

    return objects != NULL && S_ISDIR(objects->before.mode) && objects->covers;
}

/* Counted from the innermost. NULL beyond the outermost. */
static const Repository *around(const Vetting *vetting, guint number)
{
    guint count = vetting->around->len;

    return number < count ? &g_array_index(vetting->around, Repository, count - 1 - number) : NULL;
}

static const Repository *find_proper(const Vetting *vetting)
{
    const Repository *each;

    for (guint i = 0; (each = around(vetting, i)) != NULL; i++)
        if (each->is_proper)
            return each;
    return NULL;
}

/* Whether it is a submodule's or a worktree's. */
static gboolean is_part_of(const Repository *outer, const AjChange *directory, gboolean was_one)
{
    if (outer == NULL)
        return FALSE;
    return was_one || aj_text_matches("modules/.+|worktrees/[^/]+",
                                      aj_path_beneath(directory->path, outer->top->path));
}

static void enter_if_repository(Vetting *vetting, AjChange *change)
{
    const Repository *outer = find_proper(vetting);
    const AjReview *review = vetting->changes->review;
    gboolean is_named = is_dot_git(change) || strcmp(change->path, review->common_directory) == 0;

    /* What a worktree takes for its common directory needs no HEAD. */
    if (!is_named && !is_repository(vetting, either, change) &&
        (outer == NULL || !has_history(vetting, either, change)))
        return;

    gboolean was_one = is_repository(vetting, users, change);
    Repository repository = {
        .top = change,
        .is_proper = is_named || is_part_of(outer, change, was_one),
        .is_removed = !is_repository(vetting, jails, change) ||
                      (is_projects(review, change) && is_begun_anew(vetting, change)),
        .is_assembled = !is_named && !was_one && had_settings_or_hooks(vetting, change),
        .has_foreign_checkout = outer == NULL && aj_checkout_is_foreign(review, change->path) &&
                                is_projects(review, change),
        .is_foreign =
            outer != NULL && (outer->is_foreign || aj_checkout_is_foreign(review, change->path)),
    };

    g_array_append_val(vetting->around, repository);
}

static void vet_settings(const Vetting *vetting, AjChange *change)
{
    const char *project = vetting->changes->review->project;
    g_autoptr(GString) before = aj_change_read(change, AJ_SIDE_USER, AJ_GIT_CONFIG_MAX_BYTES);
    g_autoptr(GString) after = aj_change_read(change, AJ_SIDE_JAIL, AJ_GIT_CONFIG_MAX_BYTES);
    gboolean is_merged = change->before.mode != 0 && strcmp(change->name, "config") == 0;

    aj_change_leave_out(change, "holds git settings that cannot be vetted");
    if (before == NULL || after == NULL || !S_ISREG(change->after.mode) ||
        (change->before.mode != 0 && !S_ISREG(change->before.mode)))
        return;

    const GString *start = is_merged ? before : after;
    g_autoptr(GString) result = g_string_new_len(start->str, (gssize)start->len);
    g_autoptr(GHashTable) accepted = aj_git_config_parse(before);
    g_autoptr(GString) dropped = is_merged
                                     ? aj_git_merge(result, after, project)
                                     : aj_git_strip_unsafe(result, accepted, change->path, project);
    if (dropped == NULL)
        return;

    g_autofree char *keys = aj_text_escape_short(dropped->str, 300);
    g_autofree char *objection = g_strconcat("does not get the settings ", keys, NULL);

    change->objection = dropped->len == 0 ? NULL : g_intern_string(objection);
    change->is_left_out = change->before.mode != 0 && g_string_equal(result, before);
    change->differs = !change->is_left_out || change->objection != NULL;
    change->content = g_steal_pointer(&result);
    if (change->before.mode != 0)
        change->after.mode = change->before.mode;
}

/* The path in a file of one line, where it is spelled plainly and leads to a place under review. */
static char *read_pointer(const Vetting *vetting, const AjChange *change, const char *prefix)
{
    g_autoptr(GString) text =
        S_ISREG(change->after.mode) ? aj_change_read(change, AJ_SIDE_JAIL, PATH_MAX) : NULL;

    if (text == NULL || !g_str_has_prefix(text->str, prefix) || strlen(text->str) != text->len)
        return NULL;

    const char *spelled = text->str + strlen(prefix);
    if (!aj_text_matches("(\\.\\./)*+(?!.*\\.\\.)[^\\r\\n]*\\n?", spelled))
        return NULL;

    g_autofree char *line = g_strndup(spelled, strcspn(spelled, "\n"));
    g_autofree char *path = g_canonicalize_filename(line, change->parent->path);
    return aj_path_find_above(vetting->changes->review->roots, path) >= 0 ? g_steal_pointer(&path)
                                                                          : NULL;
}

/* As for a submodule or a worktree. */
static void vet_dot_git_file(const Vetting *vetting, AjChange *change)
{
    const char *common = vetting->changes->review->common_directory;
    g_autofree char *target = read_pointer(vetting, change, "gitdir: ");

    if (target == NULL || (strstr(target, "/.git/") == NULL &&
                           (*common == '\0' || aj_path_beneath(target, common) == NULL)))
        aj_change_leave_out(change, "would lead git to another repository");
}

/* Only the repository that has just been vetted around it may be a worktree's common one. */
static gboolean is_worktrees_pointer(const Vetting *vetting, const AjChange *change)
{
    const Repository *part = around(vetting, 0);
    const Repository *common = around(vetting, 1);

    if (common == NULL || !part->is_proper || !common->is_proper || common->is_removed ||
        common->is_assembled ||
        !aj_text_matches("worktrees/[^/]+/(commondir|gitdir)",
                         aj_path_beneath(change->path, common->top->path)))
        return FALSE;

    g_autoptr(GString) text = aj_change_read(change, AJ_SIDE_JAIL, PATH_MAX);
    g_autofree char *target = read_pointer(vetting, change, "");

    if (strcmp(change->name, "gitdir") == 0)
        return target != NULL && g_str_has_suffix(target, "/.git");
    return S_ISREG(change->after.mode) && text != NULL && strcmp(text->str, "../..\n") == 0;
}

/* These hold for every repository around it: one inside must not be a way past them. */
static void vet_in_any(const Vetting *vetting, const Repository *repository, AjChange *change)
{
    const char *rest = aj_path_beneath(change->path, repository->top->path);
    gboolean is_file = (change->after.mode != 0 && !S_ISDIR(change->after.mode)) ||
                       (change->before.mode != 0 && !S_ISDIR(change->before.mode));

    if (repository->is_assembled && aj_text_matches("(?i)HEAD|commondir|objects|refs", rest))
        aj_change_leave_out(change, "would make a repository around settings or hooks");
    else if (is_file && aj_text_matches("(?is)hooks(/.*)?", rest))
        aj_change_leave_out(change, "is a git hook");
    else if (is_file && aj_text_matches("(?i)config(\\.worktree)?", rest))
        vet_settings(vetting, change);
    else if (is_file &&
             aj_text_matches(repository->is_proper ? "(?i)commondir|gitdir" : "(?i)commondir",
                             rest) &&
             !is_worktrees_pointer(vetting, change))
        aj_change_leave_out(change, "would lead git to another repository");
}

gboolean aj_change_is_of_a_rebase(const AjChange *change)
{
    return change->in_git != NULL &&
           aj_text_matches("(rebase-\\w+|sequencer)(/.*)?", change->in_git);
}

static void vet_in_proper(AjChange *change, const char *rest)
{
    /* Git's directories come and go, and an object is the same whoever wrote it. */
    if (change->before.mode == 0 && (S_ISDIR(change->after.mode) || aj_text_matches(OBJECTS, rest)))
        change->conflict = NULL;
    /* `git gc` writes every reflog anew. One that is removed goes by what is said of its ref. */
    if (change->conflict != NULL && g_str_has_prefix(rest, "logs/") &&
        (change->after.mode == 0 || aj_change_only_appends(change)))
        change->conflict = NULL;
    if (change->after.mode == 0 ||
        (S_ISDIR(change->after.mode) && aj_text_matches(DIRECTORIES, rest)) ||
        (S_ISREG(change->after.mode) && aj_text_matches(FILES, rest)))
        return;
    aj_change_leave_out(change, aj_change_is_of_a_rebase(change)
                                    ? "belongs to an unfinished rebase, which can run commands"
                                    : "is not a part of a repository's history");
}

/* History is only added to, so that no object of the user's is lost or forged unseen. */
static gboolean is_needless(const Repository *repository, const AjChange *change)
{
    const char *rest = aj_path_beneath(change->path, repository->top->path);

    if (!repository->is_proper ||
        (change->after.mode == 0 && repository->is_removed && !repository->is_foreign))
        return FALSE;
    return repository->is_foreign ||
           (repository->has_foreign_checkout && aj_text_matches(MAIN_CHECKOUTS, rest)) ||
           (change->before.mode != 0 && aj_text_matches("(lfs/)?objects(/.+)?", rest)) ||
           (aj_text_matches(PASSING, rest) && !S_ISDIR(change->after.mode));
}

/* TRUE where it is a part of what must stay as the user has it. */
static gboolean keep_users_history(const Vetting *vetting, AjChange *change)
{
    const AjReview *review = vetting->changes->review;
    const Repository *each;

    for (guint i = vetting->around->len; i > 0 && (each = around(vetting, i - 1)) != NULL; i--) {
        gboolean is_top = change == each->top;

        if (each->is_removed && is_projects(review, each->top)) {
            change->differs |= is_top;
            aj_change_leave_out(
                change, is_top ? "is the project's repository, which the jail has wrecked" : NULL);
            return TRUE;
        }
        if (change->differs && is_needless(each, change)) {
            change->differs = FALSE;
            return TRUE;
        }
    }
    return FALSE;
}

static void vet(const Vetting *vetting, AjChange *change)
{
    const Repository *proper = find_proper(vetting);
    const Repository *each;

    if (proper != NULL) {
        change->kind = AJ_CHANGE_GIT;
        change->in_git = aj_path_beneath(change->path, proper->top->path);
    }
    if (keep_users_history(vetting, change) || !aj_change_is_applicable(change))
        return;
    if (is_dot_git(change) && change->after.mode != 0 && !S_ISDIR(change->after.mode))
        vet_dot_git_file(vetting, change);

    for (guint i = 0; aj_change_is_applicable(change) && (each = around(vetting, i)) != NULL; i++)
        if (change->after.mode != 0 || !each->is_removed)
            vet_in_any(vetting, each, change);
    if (proper != NULL && aj_change_is_applicable(change))
        vet_in_proper(change, change->in_git);
}

void aj_vet_repositories(AjChanges *changes)
{
    g_autoptr(GArray) in_project = g_array_new(FALSE, FALSE, sizeof(Repository));
    g_autoptr(GArray) outside = g_array_new(FALSE, FALSE, sizeof(Repository));

    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];
        /* A worktree may lie in its bare repository, and is no part of that. */
        Vetting vetting = { changes, aj_path_beneath(change->path, changes->review->project) != NULL
                                         ? in_project
                                         : outside };

        for (const Repository *inner; (inner = around(&vetting, 0)) != NULL &&
                                      aj_path_beneath(change->path, inner->top->path) == NULL;)
            g_array_set_size(vetting.around, vetting.around->len - 1);

        /* As a name in what is around it, and then as a repository of its own. */
        vet(&vetting, change);
        if (!aj_change_is_directory(change))
            continue;
        enter_if_repository(&vetting, change);
        if (find_proper(&vetting) != NULL)
            change->kind = AJ_CHANGE_GIT;
        keep_users_history(&vetting, change);
    }
}

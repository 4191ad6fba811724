#include "changes/git_vetting.h"

#include <fcntl.h>

#include "changes/checkouts.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/config.h"
#include "git/control_files.h"
#include "git/index.h"
#include "git/merge.h"
#include "secrets/git_config.h"

/* The files and directories that may be applied in a git directory. All others are left out. */
#define OBJECTS "objects/([0-9a-f]{2}/[0-9a-f]+|pack/[-\\w]+\\.\\w+)|lfs/objects/.+"
#define FILES                                                                                      \
    OBJECTS                                                                                        \
    "|(\\w+_)?HEAD|MERGE_(MSG|MODE|RR|AUTOSTASH)|SQUASH_MSG|AUTO_MERGE|BISECT_\\w+|index|"         \
    "sharedindex\\.\\w+|packed-refs|shallow|description|locked|config(\\.worktree)?|"              \
    "commondir|gitdir|(refs|logs|reftable|rr-cache)/.+|info/(exclude|sparse-checkout)"
#define DIRECTORIES                                                                                \
    "(?!.*\\.lock$)((objects|refs|logs|rr-cache|lfs|modules|worktrees)(/"                          \
    ".+)?|reftable|info|hooks|branches)"
/* Caches and temporary files, which are dropped without a word. */
#define TRANSIENT                                                                                  \
    ".+\\.lock|FETCH_HEAD|\\w+_EDITMSG|gc\\.(pid|log)|info/refs|hooks/[-\\w]+\\.sample|"           \
    "lfs/(tmp|logs|cache)/.+|objects/(info/(packs|commit-graph.*)|(.+/)?\\.?tmp[-_].*|"            \
    "pack/(multi-pack-index.*|.+\\.(bitmap|rev)))"
/* The files in a common directory that belong to the main checkout alone. */
#define MAIN_CHECKOUTS                                                                             \
    "(\\w+_)?HEAD|MERGE_\\w+|SQUASH_MSG|AUTO_MERGE|BISECT_\\w+|index|sharedindex\\.\\w+|config\\." \
    "worktree|logs/HEAD|info/sparse-checkout|(modules|rebase-\\w+|sequencer)(/.*)?"

/* Why a control file is left out. */
static const char *const reasons[] = {
    [AJ_CONTROL_HOOK] = "is a git hook",
    [AJ_CONTROL_SETTINGS] = "holds git settings that cannot be vetted",
    [AJ_CONTROL_POINTER] = "would lead git to another repository",
    [AJ_CONTROL_REBASE] = "belongs to an unfinished rebase, which can run commands",
};

/* A directory that git could take for a repository, on either side or with parts from both. */
typedef struct Repository Repository;
struct Repository {
    const Repository *outer; /* the next one around it, or NULL */
    const AjChange *top;
    /* A .git, or a submodule's or worktree's directory in one. Others may hold ordinary files. */
    gboolean is_standard;
    gboolean is_removed;        /* by the jail */
    gboolean adopts_old_files;  /* the jail has built it around an existing config or hooks */
    gboolean is_external;       /* it belongs to a checkout outside the project */
    gboolean has_external_main; /* the project is a linked worktree; the main one is elsewhere */
};

typedef struct {
    const AjChanges *changes;
    const Repository *inner; /* the innermost one around the change, or NULL */
} Vetting;

typedef enum {
    USERS = 1,
    JAILS = 2,
    EITHER = USERS | JAILS,
} Sides;

static gboolean has(const Vetting *vetting, Sides sides, const AjChange *directory,
                    const char *name)
{
    const AjChanges *changes = vetting->changes;

    return ((sides & USERS) &&
            aj_changes_stat(changes, AJ_BEFORE, directory->path, name).mode != 0) ||
           ((sides & JAILS) && aj_changes_stat(changes, AJ_AFTER, directory->path, name).mode != 0);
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

/* Whether the user's directory has a file that a direct run would vet, or one among its hooks. */
static gboolean had_control_files(const AjChange *directory)
{
    for (const AjControlFile *file = aj_control_files; file->pattern != NULL; file++) {
        g_autofree char *path = aj_control_file_path(file, directory->path);
        aj_autofd int fd = aj_tree_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW);
        g_autoptr(GPtrArray) names = aj_tree_list(fd);

        if (fd >= 0 && (file->role == AJ_CONTROL_HOOK ? names == NULL || names->len > 0
                                                      : file->direct == AJ_CONTROL_VET))
            return TRUE;
    }
    return FALSE;
}

static gboolean is_project_repository(const AjProject *project, const AjChange *directory)
{
    return strcmp(directory->path, project->common_directory) == 0 ||
           strcmp(directory->path, project->git_directory) == 0;
}

/* Whether the jail has replaced the object store, as `rm -rf .git; git init` does. */
static gboolean is_recreated(const Vetting *vetting, const AjChange *directory)
{
    const AjChange *objects = aj_changes_find(vetting->changes, directory->path, "objects");

    return objects != NULL && S_ISDIR(objects->before.mode) && objects->is_replaced;
}

static const Repository *find_standard(const Repository *repository)
{
    while (repository != NULL && !repository->is_standard)
        repository = repository->outer;
    return repository;
}

/* Returns NULL if git would not take the directory for a repository. */
static Repository *recognise(const Vetting *vetting, const AjChange *change)
{
    const Repository *outer = find_standard(vetting->inner);
    const AjProject *project = &vetting->changes->project;
    gboolean is_named = is_dot_git(change) || strcmp(change->path, project->common_directory) == 0;

    /* Inside another repository, objects and refs suffice: a common directory needs no HEAD. */
    if (!is_named && !is_repository(vetting, EITHER, change) &&
        (outer == NULL || !has_history(vetting, EITHER, change)))
        return NULL;

    gboolean was_one = is_repository(vetting, USERS, change);
    gboolean is_part =
        outer != NULL &&
        (was_one || aj_text_matches("modules/.+|worktrees/[^/]+",
                                    aj_path_beneath(change->path, outer->top->path)));
    Repository repository = {
        .outer = vetting->inner,
        .top = change,
        .is_standard = is_named || is_part,
        .is_removed = !is_repository(vetting, JAILS, change) ||
                      (is_project_repository(project, change) && is_recreated(vetting, change)),
        .adopts_old_files = !is_named && !was_one && had_control_files(change),
        .has_external_main = outer == NULL && is_project_repository(project, change) &&
                             aj_checkout_is_external(project, change->path),
        .is_external =
            outer != NULL && (outer->is_external || aj_checkout_is_external(project, change->path)),
    };

    return g_memdup2(&repository, sizeof repository);
}

/* Returns `wanted`, a version of the redacted config `shown`, with the user's secrets, or NULL. */
static GString *with_secrets(const GString *real, const GString *shown, GString *wanted,
                             GString *refused)
{
    g_autoptr(GString) text = aj_text_copy(real);

    return aj_git_config_write_back(text, shown, wanted, refused) ? g_steal_pointer(&text) : NULL;
}

/* On the host's network, the jail has had the real file. */
static gboolean has_real_secret(const GString *real, const GString *shown, const GString *text)
{
    g_auto(GStrv) lines = g_strsplit(g_string_equal(real, shown) ? "" : real->str, "\n", -1);

    for (char **line = lines; *line != NULL; line++)
        if (strstr(shown->str, *line) == NULL && strstr(text->str, *line) != NULL)
            return TRUE;
    return FALSE;
}

/* Merges the harmless settings into the user's config, or strips the others from a new one. */
static void vet_settings(const Vetting *vetting, AjChange *change)
{
    const char *project = vetting->changes->project.path;
    g_autoptr(GString) before = aj_change_read(change, AJ_BEFORE, AJ_GIT_CONFIG_MAX_BYTES);
    g_autoptr(GString) after = aj_change_read(change, AJ_AFTER, AJ_GIT_CONFIG_MAX_BYTES);
    gboolean is_merged = change->before.mode != 0 && strcmp(change->name, "config") == 0;

    aj_change_leave_out(change, reasons[AJ_CONTROL_SETTINGS]);
    if (before == NULL || after == NULL || !S_ISREG(change->after.mode) ||
        (change->before.mode != 0 && !S_ISREG(change->before.mode)))
        return;

    g_autoptr(GString) shown = aj_git_config_redact(NULL, change->path, before, NULL, NULL);
    /* A file with no secret of its own can hold another's placeholder. */
    gboolean is_redacted = shown != NULL && !has_real_secret(before, shown, after);
    const GString *base = is_redacted ? shown : before;
    g_autoptr(GString) result = aj_text_copy(is_merged ? base : after);
    g_autoptr(GString) dropped = is_merged
                                     ? aj_git_merge(result, after, NULL, change->path, project)
                                     : aj_git_strip_unsafe(result, base, change->path, project);

    if (is_redacted) {
        g_autoptr(GString) refused = g_string_new(NULL);
        g_autoptr(GString) vetted = g_steal_pointer(&result);

        if (dropped != NULL) {
            change->unvetted = with_secrets(before, shown, after, refused);
            result = with_secrets(before, shown, vetted, dropped);
        }
        if (change->unvetted == NULL && !g_string_equal(before, shown))
            change->unvetted = aj_text_copy(before);
    }
    if (dropped == NULL || result == NULL)
        return;

    g_autofree char *keys = aj_text_escape_short(dropped->str, 300);
    g_autofree char *reason = g_strconcat("does not get the settings ", keys, NULL);

    change->reason = dropped->len == 0 ? NULL : g_intern_string(reason);
    change->is_left_out = change->before.mode != 0 && g_string_equal(result, before);
    change->differs = !change->is_left_out || change->reason != NULL;
    change->content = g_steal_pointer(&result);
    if (change->before.mode != 0)
        change->after.mode = change->before.mode;
}

/* Returns the path in a one-line file, if it has ".." only at its start and leads into a root. */
static char *read_pointer(const Vetting *vetting, const AjChange *change, const char *prefix)
{
    g_autoptr(GString) text =
        S_ISREG(change->after.mode) ? aj_change_read(change, AJ_AFTER, PATH_MAX) : NULL;

    if (text == NULL || !g_str_has_prefix(text->str, prefix) || strlen(text->str) != text->len)
        return NULL;

    const char *spelled = text->str + strlen(prefix);
    if (!aj_text_matches("(\\.\\./)*+(?!.*\\.\\.)[^\\r\\n]*\\n?", spelled))
        return NULL;

    g_autofree char *line = g_strndup(spelled, strcspn(spelled, "\n"));
    g_autofree char *path = g_canonicalize_filename(line, change->parent->path);
    return aj_path_find_above(vetting->changes->project.roots, path) >= 0 ? g_steal_pointer(&path)
                                                                          : NULL;
}

/* The .git file of a submodule or a worktree may lead only into a vetted git directory. */
static void vet_dot_git_file(const Vetting *vetting, AjChange *change)
{
    const char *common = vetting->changes->project.common_directory;
    g_autofree char *target = read_pointer(vetting, change, "gitdir: ");

    if (target == NULL || (strstr(target, "/.git/") == NULL &&
                           (*common == '\0' || aj_path_beneath(target, common) == NULL)))
        aj_change_leave_out(change, reasons[AJ_CONTROL_POINTER]);
}

/* A worktree's commondir may name only the repository around it, which has been vetted already. */
static gboolean is_valid_worktree_pointer(const Vetting *vetting, const AjChange *change)
{
    const Repository *part = vetting->inner;
    const Repository *common = part->outer;

    if (common == NULL || !part->is_standard || !common->is_standard || common->is_removed ||
        common->adopts_old_files ||
        !aj_text_matches("worktrees/[^/]+/(commondir|gitdir)",
                         aj_path_beneath(change->path, common->top->path)))
        return FALSE;

    g_autoptr(GString) text = aj_change_read(change, AJ_AFTER, PATH_MAX);
    g_autofree char *target = read_pointer(vetting, change, "");

    if (strcmp(change->name, "gitdir") == 0)
        return target != NULL && g_str_has_suffix(target, "/.git");
    return S_ISREG(change->after.mode) && text != NULL && strcmp(text->str, "../..\n") == 0;
}

static void vet_control_file(const Vetting *vetting, const Repository *repository,
                             const AjControlFile *file, AjChange *change)
{
    gboolean is_file = (change->after.mode != 0 && !S_ISDIR(change->after.mode)) ||
                       (change->before.mode != 0 && !S_ISDIR(change->before.mode));

    /* The jail may finish the user's rebase, and may make or remove an empty hooks directory. */
    if (file->role == AJ_CONTROL_REBASE ? change->after.mode == 0 : !is_file)
        return;
    if (file->review == AJ_CONTROL_VET && file->role == AJ_CONTROL_SETTINGS) {
        vet_settings(vetting, change);
        return;
    }
    /* A `gitdir` file means something only in a standard repository. */
    if (file->review == AJ_CONTROL_VET && file->role == AJ_CONTROL_POINTER &&
        ((file->direct == AJ_CONTROL_IGNORE && !repository->is_standard) ||
         is_valid_worktree_pointer(vetting, change)))
        return;
    aj_change_leave_out(change, reasons[file->role]);
}

gsize aj_changes_hash_length(const AjChanges *changes, const char *common)
{
    const AjChange *file = aj_changes_find(changes, common, "config");
    g_autoptr(GString) text = file != NULL && file->before.mode == 0
                                  ? aj_change_read(file, AJ_AFTER, AJ_GIT_CONFIG_MAX_BYTES)
                                  : NULL;
    g_autoptr(GHashTable) config = text == NULL ? NULL : aj_git_config_parse(text);

    if (config == NULL)
        return aj_repository_hash_length(common);
    return g_strcmp0(aj_git_config_get(config, "extensions.objectformat"), "sha256") == 0 ? 32 : 20;
}

static void vet_index(const Vetting *vetting, const Repository *repository, AjChange *change)
{
    if (repository->outer != NULL && has(vetting, EITHER, repository->top, "commondir"))
        repository = repository->outer;

    gsize hash_length = aj_changes_hash_length(vetting->changes, repository->top->path);
    if (!aj_index_is_safe(aj_change_open(change, AJ_AFTER), hash_length))
        aj_change_leave_out(change, "is malformed, or would make git write outside the checkout");
}

/* Runs for each repository around the change, so that a nested one cannot get past these rules. */
static void vet_in_repository(const Vetting *vetting, const Repository *repository,
                              AjChange *change)
{
    const char *rest = aj_path_beneath(change->path, repository->top->path);
    const AjControlFile *file = aj_control_file_match(rest);

    if (repository->adopts_old_files && aj_text_matches("(?i)HEAD|commondir|objects|refs", rest))
        aj_change_leave_out(change, "would make a repository around settings or hooks");
    else if (file != NULL)
        vet_control_file(vetting, repository, file, change);
    else if (S_ISREG(change->after.mode) && aj_text_matches(AJ_INDEX_FILES, rest))
        vet_index(vetting, repository, change);
}

gboolean aj_change_is_transient(const AjChange *change)
{
    return change->git_path != NULL && aj_text_matches(TRANSIENT, change->git_path);
}

gboolean aj_change_is_rebase_state(const AjChange *change)
{
    const AjControlFile *file =
        change->git_path == NULL ? NULL : aj_control_file_match(change->git_path);

    return file != NULL && file->role == AJ_CONTROL_REBASE;
}

static void vet_in_standard(AjChange *change, const char *rest)
{
    /* Git prunes empty directories and packs objects at any time. To add one again is harmless. */
    if (change->before.mode == 0 && (S_ISDIR(change->after.mode) || aj_text_matches(OBJECTS, rest)))
        change->conflict = NULL;
    /* `git gc` rewrites every reflog, which is no conflict. For a removed one, its ref decides. */
    if (change->conflict != NULL && g_str_has_prefix(rest, "logs/") &&
        (change->after.mode == 0 || aj_change_only_appends(change)))
        change->conflict = NULL;
    if (change->after.mode != 0 &&
        !(S_ISDIR(change->after.mode) && aj_text_matches(DIRECTORIES, rest)) &&
        !(S_ISREG(change->after.mode) && aj_text_matches(FILES, rest)))
        aj_change_leave_out(change, "is not a part of a repository's history");
}

/* Old objects are never changed or removed, so that none of the user's is lost or forged. */
static gboolean is_dropped_silently(const Repository *repository, const AjChange *change)
{
    const char *rest = aj_path_beneath(change->path, repository->top->path);

    if (!repository->is_standard ||
        (change->after.mode == 0 && repository->is_removed && !repository->is_external))
        return FALSE;
    return repository->is_external ||
           (repository->has_external_main && aj_text_matches(MAIN_CHECKOUTS, rest)) ||
           (change->before.mode != 0 && aj_text_matches("(lfs/)?objects(/.+)?", rest)) ||
           (aj_text_matches(TRANSIENT, rest) && !S_ISDIR(change->after.mode));
}

/* Returns TRUE if `repository`, or one around it, must keep the user's version of the file. */
static gboolean keep_users_history(const AjProject *project, const Repository *repository,
                                   AjChange *change)
{
    if (repository == NULL)
        return FALSE;
    if (keep_users_history(project, repository->outer, change))
        return TRUE;
    if (repository->is_removed && is_project_repository(project, repository->top)) {
        gboolean is_top = change == repository->top;

        change->differs |= is_top;
        aj_change_leave_out(
            change, is_top ? "is the project's repository, which the jail has wrecked" : NULL);
        return TRUE;
    }
    if (!change->differs || !is_dropped_silently(repository, change))
        return FALSE;
    change->differs = FALSE;
    return TRUE;
}

/* If the jail has moved the repository, its version of the config has only a placeholder. */
static void keep_secrets(AjChange *change)
{
    g_autoptr(GString) real = aj_change_read(change, AJ_BEFORE, AJ_GIT_CONFIG_MAX_BYTES);
    g_autoptr(GString) shown =
        real == NULL ? NULL : aj_git_config_redact(NULL, change->path, real, NULL, NULL);

    if (shown != NULL && !g_string_equal(shown, real))
        aj_change_leave_out(change, "is not removed, since it has a password or a token");
}

static void vet(const Vetting *vetting, AjChange *change)
{
    const Repository *standard = find_standard(vetting->inner);

    if (standard != NULL) {
        change->kind = AJ_CHANGE_GIT;
        change->git_path = aj_path_beneath(change->path, standard->top->path);
    }
    if (keep_users_history(&vetting->changes->project, vetting->inner, change) ||
        !aj_change_is_applicable(change))
        return;
    if (is_dot_git(change) && change->after.mode != 0 && !S_ISDIR(change->after.mode))
        vet_dot_git_file(vetting, change);
    if (standard != NULL && standard->is_removed && change->after.mode == 0 &&
        S_ISREG(change->before.mode) && aj_text_matches("config(\\.worktree)?", change->git_path))
        keep_secrets(change);

    for (const Repository *each = vetting->inner; each != NULL; each = each->outer)
        if (aj_change_is_applicable(change) && (change->after.mode != 0 || !each->is_removed))
            vet_in_repository(vetting, each, change);
    if (standard != NULL && aj_change_is_applicable(change))
        vet_in_standard(change, change->git_path);
}

void aj_vet_repositories(AjChanges *changes)
{
    g_autoptr(GPtrArray) repositories = g_ptr_array_new_with_free_func(g_free);
    /* The project is vetted apart, since a worktree may lie inside its bare repository. */
    Vetting in_project = { changes, NULL };
    Vetting outside = { changes, NULL };

    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];
        Vetting *vetting =
            aj_path_beneath(change->path, changes->project.path) != NULL ? &in_project : &outside;

        while (vetting->inner != NULL &&
               aj_path_beneath(change->path, vetting->inner->top->path) == NULL)
            vetting->inner = vetting->inner->outer;

        /* A directory is vetted twice: as an entry of its parent, and then as a repository. */
        vet(vetting, change);
        if (!aj_change_is_directory(change))
            continue;

        Repository *repository = recognise(vetting, change);
        if (repository != NULL) {
            g_ptr_array_add(repositories, repository);
            vetting->inner = repository;
        }
        if (find_standard(vetting->inner) != NULL)
            change->kind = AJ_CHANGE_GIT;
        keep_users_history(&changes->project, vetting->inner, change);
    }
}

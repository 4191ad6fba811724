#include "changes/vetting.h"

#include "changes/git_vetting.h"
#include "common/path.h"
#include "common/text.h"
#include "git/control_files.h"
#include "policy/expand.h"

/* A set of paths and patterns. */
typedef struct {
    GHashTable *paths;   /* the members with no wildcard */
    GHashTable *above;   /* the directories above any member */
    GPtrArray *patterns; /* the members with wildcards */
} Places;

static void places_add(Places *places, const GPtrArray *subjects, gboolean are_patterns)
{
    for (guint i = 0; i < subjects->len; i++) {
        g_autofree char *each = g_strdup(subjects->pdata[i]);

        if (are_patterns && strpbrk(each, "*?[\\") != NULL)
            g_ptr_array_add(places->patterns, g_strdup(each));
        else
            g_hash_table_add(places->paths, g_strdup(each));
        while (aj_path_pop(each))
            g_hash_table_add(places->above, g_strdup(each));
    }
}

static Places places_new(const GPtrArray *subjects, gboolean are_patterns)
{
    Places places = { g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                      g_ptr_array_new_with_free_func(g_free) };

    places_add(&places, subjects, are_patterns);
    return places;
}

static void places_clear(Places *places)
{
    g_hash_table_unref(places->paths);
    g_hash_table_unref(places->above);
    g_ptr_array_unref(places->patterns);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Places, places_clear)

/* A link in place of a directory above a member counts too, since it redirects that member. */
static gboolean places_contain(const Places *places, const AjChange *change)
{
    g_autofree char *escaped = S_ISLNK(change->after.mode) ? aj_glob_escape(change->path) : NULL;

    if (g_hash_table_contains(places->paths, change->path) ||
        (escaped != NULL && (g_hash_table_contains(places->above, change->path) ||
                             g_hash_table_contains(places->above, escaped))))
        return TRUE;
    for (guint i = 0; i < places->patterns->len; i++)
        if (aj_path_matches(change->path, places->patterns->pdata[i]))
            return TRUE;
    return FALSE;
}

/* Finds a repository that the jail has added. The user's settings can name hooks in it too. */
static void find_new_repository(const AjChanges *changes, const char *checkout,
                                AjRepository *repository)
{
    const AjChange *dot_git = aj_changes_find(changes, checkout, ".git");

    *repository = (AjRepository){ 0 };
    if (!aj_change_is_applicable(dot_git) || dot_git->after.mode == 0)
        return;

    g_autoptr(GString) text = aj_change_read(dot_git, AJ_AFTER, PATH_MAX);
    gboolean is_pointer = text != NULL && g_str_has_prefix(text->str, "gitdir: ");
    const char *target = is_pointer ? text->str + strlen("gitdir: ") : ".git";
    g_autofree char *line = g_strndup(target, strcspn(target, "\n"));

    repository->git_directory = g_canonicalize_filename(line, checkout);
    repository->common_directory = aj_repository_common_directory(repository->git_directory);
}

static void protect_control_files(Places *protected, const AjChanges *changes,
                                  const AjChange *checkout)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    AjRepository repository;

    if (S_ISDIR(checkout->before.mode)) {
        g_autofree char *top =
            strcmp(checkout->path, changes->project.path) == 0
                ? aj_repository_find_checkout(checkout->path, changes->project.git_directory)
                : g_strdup(checkout->path);

        aj_repository_find(top, &repository);
        aj_control_files_find(&repository, top, paths);
        aj_repository_clear(&repository);
    }
    find_new_repository(changes, checkout->path, &repository);
    aj_control_files_find(&repository, checkout->path, paths);
    aj_repository_clear(&repository);
    places_add(protected, paths, FALSE);
}

static void vet_type(AjChange *change)
{
    mode_t mode = change->after.mode;

    if (S_ISSOCK(mode) && change->before.mode == 0) {
        change->differs = FALSE;
    } else if (mode != 0 && !S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode)) {
        aj_change_leave_out(change, "is a pipe, a socket or a device");
    } else if (S_ISREG(mode) && (mode & (S_ISUID | S_ISGID))) {
        change->after.mode &= ~(S_ISUID | S_ISGID);
        change->reason = "does not get its setuid or setgid bit";
        change->is_left_out = aj_change_is_same(change);
    }
}

/* Marks the watched changes, and leaves out the protected ones and those of a forbidden type. */
static void vet_places(AjChanges *changes)
{
    g_auto(Places) watched = places_new(changes->project.watched, TRUE);
    g_auto(Places) protected = places_new(changes->project.protected, FALSE);
    const char *protected_top = NULL;

    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];

        if (change->kind != AJ_CHANGE_GIT &&
            ((change->parent != NULL && change->parent->kind == AJ_CHANGE_WATCHED) ||
             places_contain(&watched, change)))
            change->kind = AJ_CHANGE_WATCHED;
        /* A removed directory is skipped: when a repository goes, its hooks may go too. */
        if (S_ISDIR(change->after.mode) && change->kind != AJ_CHANGE_GIT)
            protect_control_files(&protected, changes, change);
        if (protected_top == NULL || aj_path_beneath(change->path, protected_top) == NULL)
            protected_top = places_contain(&protected, change) ? change->path : NULL;

        if (!change->differs || change->is_left_out)
            continue;
        if (protected_top == NULL)
            vet_type(change);
        else
            aj_change_leave_out(
                change, aj_change_is_directory(change) && !S_ISLNK(change->after.mode)
                            ? NULL
                            : "is where git takes hooks or settings from, or a rule protects it");
    }
}

/* If the making or replacing of a directory is left out, so is all that lies in it. */
static void spread_down(AjChanges *changes)
{
    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];
        const AjChange *parent = change->parent;

        if (parent != NULL && !aj_change_is_applicable(parent) &&
            (!S_ISDIR(parent->before.mode) ||
             (parent->after.mode != 0 && !S_ISDIR(parent->after.mode))))
            change->is_left_out = TRUE;
    }
}

/* A directory is not removed or replaced if one of the user's files in it has to stay. */
static void spread_up(AjChanges *changes)
{
    for (guint i = changes->all->len; i > 0; i--) {
        const AjChange *change = changes->all->pdata[i - 1];
        AjChange *parent = change->parent;

        if (parent == NULL)
            continue;
        parent->holds_changes |= change->differs || change->holds_changes;
        if (change->before.mode == 0 || aj_change_is_applicable(change) ||
            S_ISDIR(parent->after.mode) || !aj_change_is_applicable(parent))
            continue;
        if (parent->after.mode == 0)
            parent->differs = FALSE;
        else
            aj_change_leave_out(parent, "would replace a directory with files that must stay");
    }
}

void aj_vet_directories(AjChanges *changes)
{
    spread_down(changes);
    spread_up(changes);
}

void aj_vet(AjChanges *changes)
{
    aj_vet_repositories(changes);
    vet_places(changes);
    aj_vet_directories(changes);
}

static gboolean is_git_directory(const AjChanges *changes, const AjChange *change)
{
    return aj_change_is_directory(change) &&
           (strcmp(change->name, ".git") == 0 ||
            strcmp(change->path, changes->project.common_directory) == 0 ||
            (change->git_path != NULL &&
             aj_text_matches("modules/.+|worktrees/[^/]+", change->git_path) &&
             (aj_changes_stat(changes, AJ_BEFORE, change->path, "HEAD").mode |
              aj_changes_stat(changes, AJ_AFTER, change->path, "HEAD").mode) != 0));
}

static const char *find_git_path(const AjChanges *changes, const AjChange *change)
{
    const char *common = changes->project.common_directory;
    const AjChange *parent = change->parent;

    if (parent == NULL)
        return *common == '\0' ? NULL : aj_path_beneath(change->path, common);
    if (parent->kind != AJ_CHANGE_GIT)
        return NULL;
    return parent->git_path == NULL || is_git_directory(changes, parent)
               ? change->name
               : change->name - strlen(parent->git_path) - 1;
}

void aj_classify(AjChanges *changes)
{
    g_auto(Places) watched = places_new(changes->project.watched, TRUE);

    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];
        const AjChange *parent = change->parent;

        /* A worktree may lie inside its bare repository. */
        if (strcmp(change->path, changes->project.path) == 0)
            continue;
        change->git_path = find_git_path(changes, change);

        if (is_git_directory(changes, change) || change->git_path != NULL)
            change->kind = AJ_CHANGE_GIT;
        else if ((parent != NULL && parent->kind == AJ_CHANGE_WATCHED) ||
                 places_contain(&watched, change))
            change->kind = AJ_CHANGE_WATCHED;
        for (AjChange *above = change->parent;
             change->differs && above != NULL && !above->holds_changes; above = above->parent)
            above->holds_changes = TRUE;
    }
}

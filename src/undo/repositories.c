#include "undo/repositories.h"

#include "common/path.h"
#include "common/text.h"
#include "git/repository.h"
#include "undo/later.h"
#include "undo/objects.h"
#include "undo/refs.h"

/* The files that say what is checked out. They make sense only together. */
#define OPERATION "(MERGE|CHERRY_PICK|REVERT)_HEAD|BISECT_\\w+|(rebase-\\w+|sequencer)(/.*)?"
#define CHECKOUT                                                                                   \
    OPERATION "|(\\w+_)?HEAD|MERGE_\\w+|SQUASH_MSG|AUTO_MERGE|\\w+_EDITMSG|index|"                 \
              "sharedindex\\.\\w+|logs/HEAD|(logs/)?refs/(bisect|rewritten|worktree)(/.*)?"
/* The files in a common directory that belong to the main checkout alone. */
#define MAIN_CHECKOUT                                                                              \
    CHECKOUT "|(HEAD|index)\\.lock|config\\.worktree|info/sparse-checkout|modules(/.*)?"
/* What git rewrites in passing. The user's later version stays, without a word. */
#define CACHES                                                                                     \
    ".+\\.lock|(FETCH|ORIG)_HEAD|AUTO_MERGE|\\w+_EDITMSG|sharedindex\\.\\w+|gc\\.\\w+|info/refs|"  \
    "objects/(?!info/alternates).+|(lfs|rr-cache)/.+"

typedef struct Repository Repository;
struct Repository {
    Repository *outer; /* the git directory around this one, or NULL */
    AjChange *top;
    const AjChange *others_top; /* set if all of it belongs to another checkout */
    GPtrArray *objects;
    GPtrArray *entries;     /* the other changes in it, unless they belong to another checkout */
    GPtrArray *others_tops; /* the git directories of the other checkouts that share it */
    AjOthers *others;
    AjRefRollback *refs;
    gboolean has_users_work;
};

static void repository_free(gpointer data)
{
    Repository *repository = data;

    g_ptr_array_unref(repository->objects);
    g_ptr_array_unref(repository->entries);
    g_ptr_array_unref(repository->others_tops);
    g_clear_pointer(&repository->others, aj_others_free);
    g_clear_pointer(&repository->refs, aj_ref_rollback_free);
    g_free(repository);
}

/* The target decides, so that a jail cannot make one of the user's directories pass for git's. */
static gboolean has(const AjChanges *changes, const AjChange *directory, const char *name)
{
    AjSide side = S_ISDIR(directory->after.mode) ? AJ_AFTER : AJ_BEFORE;

    return aj_changes_stat(changes, side, directory->path, name).mode != 0;
}

static gboolean is_worktree(const AjChange *change)
{
    return change->git_path != NULL && aj_text_matches("worktrees/[^/]+", change->git_path);
}

static gboolean is_git_directory(const AjChanges *changes, const AjChange *change)
{
    return aj_change_is_directory(change) &&
           (strcmp(change->name, ".git") == 0 || is_worktree(change) ||
            strcmp(change->path, changes->project.common_directory) == 0 ||
            (has(changes, change, "HEAD") && has(changes, change, "objects") &&
             has(changes, change, "refs")));
}

static gboolean has_other_main(const AjProject *project, const AjChange *top)
{
    return strcmp(top->path, project->common_directory) == 0 &&
           strcmp(top->path, project->git_directory) != 0;
}

static Repository *repository_new(const AjRollback *rollback, Repository *outer, AjChange *top)
{
    const AjProject *project = &rollback->changes->project;
    Repository repository = {
        outer, top, NULL, g_ptr_array_new(), g_ptr_array_new(), .others_tops = g_ptr_array_new()
    };

    /* A bare repository has a HEAD too, but no index. */
    if (has_other_main(project, top) && has(rollback->changes, top, "index"))
        g_ptr_array_add(repository.others_tops, top);
    if (outer != NULL && is_worktree(top) && aj_others_own_worktree(rollback, top)) {
        g_ptr_array_add(outer->others_tops, top);
        repository.others_top = top;
    } else if (outer != NULL && (outer->others_top != NULL ||
                                 (has_other_main(project, outer->top) && !is_worktree(top)))) {
        repository.others_top = top;
    }
    top->kind = AJ_CHANGE_GIT;
    return g_memdup2(&repository, sizeof repository);
}

static void add_entry(AjRollback *rollback, Repository *repository, AjChange *change)
{
    const AjChange *top = repository->top;
    const char *name = aj_path_beneath(change->path, top->path);

    change->kind = AJ_CHANGE_GIT;
    change->git_path = name;
    /* A lock that was saved belongs to a command that is long over. */
    if (change->after.mode != 0 && g_str_has_suffix(name, ".lock"))
        aj_rollback_keep(change);
    else if (aj_is_object_path(name))
        g_ptr_array_add(repository->objects, change);
    else if (repository->others_top != NULL || (has_other_main(&rollback->changes->project, top) &&
                                                aj_text_matches(MAIN_CHECKOUT, name)))
        aj_others_keep_state(rollback, top, change);
    else
        g_ptr_array_add(repository->entries, change);
}

/* Returns each Repository, the outer ones first. */
static GPtrArray *find_repositories(AjRollback *rollback)
{
    const AjChanges *changes = rollback->changes;
    GPtrArray *repositories = g_ptr_array_new_with_free_func(repository_free);
    Repository *inner = NULL;
    const char *skipped = NULL;

    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];
        gboolean is_skipped = skipped != NULL && aj_path_beneath(change->path, skipped) != NULL;

        if (!is_skipped && S_ISDIR(change->before.mode) &&
            aj_others_own_checkout(rollback, change->path)) {
            skipped = change->path;
            is_skipped = TRUE;
        }
        if (is_skipped) {
            aj_rollback_keep(change);
            continue;
        }
        while (inner != NULL && aj_path_beneath(change->path, inner->top->path) == NULL)
            inner = inner->outer;

        /* The project may be a worktree inside its bare repository. */
        Repository *around =
            inner != NULL && aj_path_beneath(change->path, changes->project.path) != NULL &&
                    aj_path_beneath(inner->top->path, changes->project.path) == NULL
                ? NULL
                : inner;
        if (around != NULL)
            add_entry(rollback, around, change);
        if (is_git_directory(changes, change)) {
            Repository *repository = repository_new(rollback, around, change);

            repository->outer = inner;
            g_ptr_array_add(repositories, inner = repository);
        }
    }
    return repositories;
}

static void keep_matching(const Repository *repository, const char *pattern)
{
    for (guint i = 0; i < repository->entries->len; i++) {
        AjChange *change = repository->entries->pdata[i];

        if (aj_text_matches(pattern, change->git_path))
            aj_rollback_keep(change);
    }
}

/* Whether a file that matches is to be restored, and with `by_user`, was changed by the user. */
static gboolean has_matching(const AjRollback *rollback, const Repository *repository,
                             const char *pattern, gboolean by_user)
{
    for (guint i = 0; i < repository->entries->len; i++) {
        const AjChange *change = repository->entries->pdata[i];

        if (aj_change_is_applicable(change) && aj_text_matches(pattern, change->git_path) &&
            (!by_user || aj_later_has_changed(rollback, change->path)))
            return TRUE;
    }
    return FALSE;
}

/* HEAD, the index and the reflog stay together with the user's later commit or checkout. */
static void judge_checkout(AjRollback *rollback, Repository *repository)
{
    const char *top = repository->top->path;
    Repository *common = is_worktree(repository->top) ? repository->outer : repository;
    g_autofree char *branch =
        aj_refs_read(aj_rollback_refs(rollback, aj_rollback_now(rollback), top), "HEAD");
    g_autofree char *old_branch =
        aj_refs_read(aj_rollback_refs(rollback, rollback->target, top), "HEAD");

    if (!has_matching(rollback, repository, CHECKOUT "|reftable/.+", FALSE) ||
        (!has_matching(rollback, repository, OPERATION "|HEAD|reftable/.+", TRUE) &&
         (branch == NULL || !aj_ref_rollback_is_users(common->refs, branch)) &&
         (old_branch == NULL || !aj_ref_rollback_is_users(common->refs, old_branch))))
        return;
    keep_matching(repository, CHECKOUT "|reftable(/.*)?");
    aj_ref_rollback_hold(common->refs, branch);
    repository->has_users_work = TRUE;
    aj_rollback_note(rollback, top, TRUE,
                     "HEAD and the index in %s go with what you did after the run ended, and are "
                     "left alone",
                     repository->top->label);
}

static char *read_head_id(const AjRollback *rollback, const AjCheckpoint *checkpoint,
                          const char *top)
{
    AjRefs *refs = aj_rollback_refs(rollback, checkpoint, top);
    g_autofree char *head = aj_refs_read(refs, "HEAD");

    return head == NULL || aj_git_is_object_id(head) ? g_steal_pointer(&head)
                                                     : aj_refs_read(refs, head);
}

/* The main checkout has no reftable of its own, so its commit and its index have to tell. */
static gboolean has_used_main(const AjRollback *rollback, const char *top)
{
    g_autofree char *then = read_head_id(rollback, rollback->target, top);
    g_autofree char *now = read_head_id(rollback, aj_rollback_now(rollback), top);

    return (now != NULL && g_strcmp0(then, now) != 0) ||
           aj_changes_find(rollback->changes, top, "index") != NULL;
}

/* Neither the settings nor a reftable tell which checkout wrote what. */
static void judge_shared_files(AjRollback *rollback, const Repository *repository)
{
    AjChange *config = aj_changes_find(rollback->changes, repository->top->path, "config");
    gboolean has_tables =
        !rollback->is_forced && has_matching(rollback, repository, "reftable/.+", FALSE) &&
        aj_changes_stat(rollback->changes, AJ_BEFORE, repository->top->path, "reftable/tables.list")
                .size > 0;
    gboolean were_active = aj_others_were_active(repository->others);

    if (were_active && aj_change_is_applicable(config) && config->before.size > 0 &&
        S_ISREG(config->before.mode)) {
        aj_rollback_keep(config);
        aj_rollback_note(rollback, config->path, FALSE,
                         "%s stays as it is, since another checkout was in use.", config->label);
    }
    for (guint i = 0; has_tables && i < repository->others_tops->len; i++) {
        const AjChange *top = repository->others_tops->pdata[i];

        if (top == repository->top
                ? !has_used_main(rollback, top->path)
                : aj_changes_find(rollback->changes, top->path, "reftable") == NULL)
            continue;
        keep_matching(repository, "reftable(/.*)?");
        rollback->has_users_changes = TRUE;
        aj_rollback_note(rollback, repository->top->path, TRUE,
                         "the refs in %s/reftable are left alone, as another checkout was in use",
                         repository->top->label);
        return;
    }
}

static gboolean is_users(const AjRollback *rollback, const Repository *repository,
                         const AjChange *change)
{
    if (strcmp(change->git_path, "index") == 0)
        return aj_later_has_staged(rollback, repository->top->path);
    /* `git gc` shortens reflogs. */
    if (g_str_has_prefix(change->git_path, "logs/"))
        return change->content == NULL && aj_later_has_grown(rollback, change->path);
    return !aj_text_matches("packed-refs|refs/.+", change->git_path) &&
           aj_later_has_changed(rollback, change->path);
}

/* Whether `git status` has only refreshed an index that stages the same as the target's. */
static gboolean is_refreshed(const AjRollback *rollback, const AjChange *change)
{
    return strcmp(change->git_path, "index") == 0 && aj_later_has_changed(rollback, change->path) &&
           aj_later_stages_the_same(rollback, change->parent->path);
}

static void judge_files(AjRollback *rollback, Repository *repository)
{
    for (guint i = 0; i < repository->entries->len; i++) {
        AjChange *change = repository->entries->pdata[i];

        if (!aj_change_is_applicable(change) || aj_change_is_directory(change))
            continue;
        if (is_refreshed(rollback, change)) {
            keep_matching(repository, "index|sharedindex\\.\\w+");
        } else if (!is_users(rollback, repository, change)) {
            continue;
        } else if (aj_text_matches(CACHES, change->git_path)) {
            aj_rollback_keep(change);
        } else {
            aj_rollback_leave_to_user(rollback, change);
            repository->has_users_work = TRUE;
            if (strcmp(change->git_path, "index") == 0)
                keep_matching(repository, "sharedindex\\.\\w+");
        }
    }
}

static void judge_objects(AjRollback *rollback, const Repository *repository)
{
    gboolean has_lost_any = FALSE;

    aj_objects_keep_sound(rollback, repository->top, repository->objects);
    for (guint i = 0; i < repository->objects->len; i++)
        has_lost_any |= aj_change_is_applicable(repository->objects->pdata[i]);
    if (has_lost_any && aj_others_were_active(repository->others))
        aj_objects_recover_later(rollback, repository->top);
}

/* A repository that has come or gone since the target is restored whole, or left whole. */
static void judge_whole(AjRollback *rollback, const Repository *repository)
{
    AjChange *top = repository->top;
    gboolean is_others = repository->others_top != NULL || repository->others_tops->len > 0;
    gboolean stays = aj_later_has_changed(rollback, top->path) ||
                     (!S_ISDIR(top->after.mode) && (repository->has_users_work || is_others));

    if (stays && !is_others && aj_change_is_applicable(top))
        aj_rollback_leave_to_user(rollback, top);
    for (guint i = 0; i < rollback->changes->all->len; i++) {
        AjChange *change = rollback->changes->all->pdata[i];

        if (aj_path_beneath(change->path, top->path) == NULL)
            continue;
        if (stays)
            aj_rollback_keep(change);
        else if (!S_ISDIR(top->after.mode) && change->before.mode != 0)
            change->differs = !aj_change_is_unsaved(change);
    }
}

void aj_roll_back_repositories(AjRollback *rollback)
{
    g_autoptr(GPtrArray) found = find_repositories(rollback);
    Repository **all = (Repository **)found->pdata;

    for (guint i = 0; i < found->len; i++) {
        all[i]->others = aj_others_new(rollback, all[i]->top->path, all[i]->others_tops);
        all[i]->refs = aj_ref_rollback_new(rollback, all[i]->top, all[i]->entries, all[i]->others);
        all[i]->has_users_work = aj_ref_rollback_is_users(all[i]->refs, NULL);
        judge_checkout(rollback, all[i]);
    }
    /* The inner ones come first, since work in one keeps the one around it. */
    for (guint i = found->len; i-- > 0;) {
        const AjChange *top = all[i]->top;

        aj_ref_rollback_finish(all[i]->refs);
        judge_shared_files(rollback, all[i]);
        judge_files(rollback, all[i]);
        if (S_ISDIR(top->after.mode))
            judge_objects(rollback, all[i]);
        if (S_ISDIR(top->before.mode) != S_ISDIR(top->after.mode))
            judge_whole(rollback, all[i]);
        rollback->has_users_changes |= all[i]->has_users_work;
        if (all[i]->outer != NULL)
            all[i]->outer->has_users_work |= all[i]->has_users_work;
    }
}

#include "changes/apply.h"

#include <fcntl.h>
#include <unistd.h>

#include "changes/backups.h"
#include "changes/temp_files.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/refs.h"
#include "review/review.h"

/* In this order, a repository is whole at every moment, and a ref never names what is missing. */
typedef enum {
    STEP_CLEAR, /* what is in another's way */
    STEP_DIRECTORIES,
    STEP_OBJECTS,
    STEP_FILES,
    STEP_REFS,
    STEP_HEADS, /* and then the settings beside each */
    STEP_REMOVE,
    STEP_MODES,
    STEP_COUNT,
} Step;

static void choose_with_directories(AjChange *change)
{
    change->is_chosen = TRUE;
    for (AjChange *above = change->parent; above != NULL; above = above->parent)
        above->is_chosen |= S_ISDIR(above->after.mode) && !S_ISDIR(above->before.mode);
}

/* The refs of a repository are of no use without its objects. */
static const char *widen_to_repository(const AjChanges *changes, const char *path)
{
    const AjChange *change = aj_path_lookup_deepest(changes->by_path, path);

    for (; change != NULL && change->kind == AJ_CHANGE_GIT &&
           aj_path_beneath(changes->review->project, change->path) == NULL;
         change = change->parent)
        path = change->path;
    return path;
}

static gboolean choose_beneath(AjChanges *changes, const char *named, const AjJournal *journal,
                               GError **error)
{
    const char *path = widen_to_repository(changes, named);
    gboolean is_all = aj_path_beneath(changes->review->project, path) != NULL;
    const AjChange *refused = NULL;
    gboolean found = FALSE;

    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];

        if (!change->differs || (!is_all && aj_path_beneath(change->path, path) == NULL))
            continue;
        if (change->is_left_out && change->objection != NULL)
            refused = change;
        if (!change->is_left_out)
            choose_with_directories(change);
        found |= !change->is_left_out;
    }

    if (found || is_all || journal->is_resumed)
        return TRUE;
    if (refused != NULL)
        return aj_fail(error, "%s is never applied, since it %s; make that change yourself",
                       aj_change_label(refused, changes->review), refused->objection);
    return aj_fail(error, "the review has no change at %s; see agentjail diff --stat", named);
}

GPtrArray *aj_apply_choose(AjChanges *changes, const GPtrArray *paths, const AjJournal *journal,
                           GError **error)
{
    if (paths->len == 0)
        choose_beneath(changes, changes->review->project, journal, NULL);
    for (guint i = 0; i < paths->len; i++)
        if (!choose_beneath(changes, paths->pdata[i], journal, error))
            return NULL;

    GPtrArray *chosen = g_ptr_array_new();
    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];

        /* An earlier try has cleared its place. */
        if (change->before.mode == 0 && g_hash_table_contains(journal->cleared, change->path))
            change->conflict = NULL;
        if (change->is_chosen)
            g_ptr_array_add(chosen, change);
    }
    return chosen;
}

static gboolean is_in_the_way(const AjChange *change)
{
    while (change->after.mode == 0 && !S_ISDIR(change->parent->after.mode))
        change = change->parent;
    return change->after.mode != 0 && S_ISDIR(change->after.mode) != S_ISDIR(change->before.mode);
}

static gboolean takes_part(const AjChange *change, Step step)
{
    if (step == STEP_CLEAR || step == STEP_REMOVE)
        return change->before.mode != 0 &&
               (is_in_the_way(change) ? step == STEP_CLEAR
                                      : step == STEP_REMOVE && change->after.mode == 0);
    if (S_ISDIR(change->after.mode))
        return step == STEP_MODES || (step == STEP_DIRECTORIES && !S_ISDIR(change->before.mode));
    if (change->after.mode == 0)
        return FALSE;
    if (change->in_git == NULL)
        return step == (change->content != NULL ? STEP_HEADS : STEP_FILES);
    if (aj_text_matches("(.+/)?HEAD|config(\\.worktree)?", change->in_git))
        return step == STEP_HEADS;
    return step ==
           (aj_text_matches("(?s)(lfs/)?objects/.+", change->in_git) ? STEP_OBJECTS : STEP_REFS);
}

/* ESTALE where the user has saved the file in the moment since it was examined. */
static gboolean check_unchanged(const AjChange *change, int parent)
{
    const AjFileState *then = &change->before;
    struct stat status;

    if (fstatat(parent, change->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;

    AjFileState now = aj_file_state(&status);
    errno = ESTALE;
    return now.mode == then->mode && now.inode == then->inode &&
           (S_ISDIR(now.mode) || (now.size == then->size && now.modified == then->modified));
}

static gboolean set_mode(const AjChange *change)
{
    aj_autofd int fd =
        aj_tree_open(change->top[AJ_SIDE_USER], change->relative, O_RDONLY | O_DIRECTORY);

    return fd >= 0 && fchmod(fd, change->after.mode & ALLPERMS & ~S_ISUID) == 0;
}

static gboolean take_step(const AjChange *change, Step step, const AjTempFiles *drafts)
{
    if (step == STEP_MODES)
        return set_mode(change);

    aj_autofd int parent = aj_change_open_parent(change, AJ_SIDE_USER);
    if (parent < 0 || !check_unchanged(change, parent))
        return FALSE;
    if (step == STEP_DIRECTORIES)
        return mkdirat(parent, change->name, (change->after.mode & ACCESSPERMS) | S_IRWXU) == 0;
    if (step == STEP_CLEAR || step == STEP_REMOVE)
        return unlinkat(parent, change->name, S_ISDIR(change->before.mode) ? AT_REMOVEDIR : 0) == 0;
    return aj_temp_files_put(drafts, change, parent);
}

static gboolean take_steps(const GPtrArray *chosen, const AjTempFiles *drafts, GError **error)
{
    for (Step step = 0; step < STEP_COUNT; step++) {
        gboolean goes_up = step == STEP_CLEAR || step >= STEP_REMOVE;

        for (guint i = 0; i < chosen->len; i++) {
            const AjChange *change = chosen->pdata[goes_up ? chosen->len - 1 - i : i];

            if (!takes_part(change, step) || take_step(change, step, drafts))
                continue;
            return errno == ESTALE ? aj_fail(error, "%s changed just now", change->path)
                                   : aj_fail_errno(error, "cannot change %s", change->path);
        }
    }
    return aj_temp_files_flush(chosen, error);
}

static gboolean is_applied_by_now(const AjChange *change, Step last)
{
    for (Step step = STEP_OBJECTS; change != NULL && change->is_chosen && step <= last; step++)
        if (takes_part(change, step))
            return TRUE;
    return FALSE;
}

typedef struct {
    const AjChanges *changes;
    Step last;
} Moment;

static GString *read_at(const char *path, gconstpointer data)
{
    const Moment *moment = data;
    const AjChange *change = g_hash_table_lookup(moment->changes->by_path, path);

    return aj_changes_read(moment->changes,
                           is_applied_by_now(change, moment->last) ? AJ_SIDE_JAIL : AJ_SIDE_USER,
                           path, G_MAXINT32);
}

static void plan_in_journal(const AjChanges *changes, const GPtrArray *chosen, AjJournal *journal)
{
    const AjReview *review = changes->review;
    g_autofree char *present = aj_review_describe_head(review);

    for (guint i = 0; i < chosen->len; i++) {
        const AjChange *change = chosen->pdata[i];

        if (change->after.mode != 0 && takes_part(change, STEP_CLEAR))
            g_hash_table_add(journal->cleared, g_strdup(change->path));
    }
    for (Step last = STEP_FILES; *review->git_directory != '\0' && last <= STEP_REMOVE; last++) {
        Moment moment = { changes, last };
        g_autoptr(AjRefs) refs =
            aj_refs_new(review->git_directory, review->common_directory, read_at, &moment);
        g_autofree char *head = aj_refs_describe_head(refs);

        if (strcmp(head, present) != 0)
            g_ptr_array_add(journal->heads, g_steal_pointer(&head));
    }
}

static gboolean change_project(const AjStore *store, const AjChanges *changes,
                               const GPtrArray *chosen, AjJournal *journal, AjApplied *applied,
                               GError **error)
{
    const AjReview *review = changes->review;

    plan_in_journal(changes, chosen, journal);

    g_autoptr(AjTempFiles) drafts =
        aj_journal_remove_temp_files(journal, review, error) &&
                aj_journal_save(journal, review, error) &&
                aj_keep_backups(store, review, chosen, &applied->backups, error)
            ? aj_temp_files_write(chosen, journal->drafts, error)
            : NULL;
    gboolean done = drafts != NULL && take_steps(chosen, drafts, error);

    if (done)
        return aj_journal_remove_temp_files(journal, review, error);
    if (aj_journal_remove_temp_files(journal, review, NULL) && drafts == NULL &&
        !journal->is_resumed) {
        aj_journal_remove(review, NULL);
        aj_error_add_cure(error,
                          "the project is unchanged; mend that, and run agentjail apply again");
    } else {
        aj_error_add_cure(error, "a part is applied; mend that, and run agentjail apply again");
    }
    return FALSE;
}

static gboolean leaves_nothing(const AjChanges *changes)
{
    for (guint i = 0; i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];

        if (aj_change_is_applicable(change) && !change->is_chosen)
            return FALSE;
    }
    return TRUE;
}

static gboolean keep_the_rest(const AjChanges *changes, const AjJournal *journal, GError **error)
{
    AjReview *review = changes->review;
    g_autoptr(GPtrArray) settled = g_ptr_array_new();
    g_autofree char *head = aj_review_describe_head(review);

    for (guint i = 0; i < changes->all->len; i++) {
        const AjChange *change = changes->all->pdata[i];

        if (change->is_chosen ||
            (change->before.mode == 0 && g_hash_table_contains(journal->cleared, change->path)))
            g_ptr_array_add(settled, change->path);
    }
    if (g_ptr_array_find_with_equal_func(journal->heads, head, g_str_equal, NULL)) {
        g_free(review->head);
        review->head = g_steal_pointer(&head);
    }

    g_autoptr(AjChanges) rest = aj_review_note(review, -1, settled, error);
    return rest != NULL && aj_journal_remove(review, error);
}

gboolean aj_apply(const AjStore *store, const AjChanges *changes, const GPtrArray *chosen,
                  AjJournal *journal, AjApplied *applied, GError **error)
{
    AjReview *review = changes->review;

    if (!change_project(store, changes, chosen, journal, applied, error))
        return FALSE;

    applied->is_settled = leaves_nothing(changes);
    if (applied->is_settled ? aj_keep_left_out(store, changes, &applied->quarantined, error) &&
                                  aj_review_drop(review, error)
                            : keep_the_rest(changes, journal, error))
        return TRUE;
    aj_error_add_cure(error, "the changes are applied; run agentjail apply again to finish");
    return FALSE;
}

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
#include "protocol/parse_client.h"

/* This order keeps a repository valid at every moment: no ref ever names a missing object. */
typedef enum {
    STEP_CLEAR, /* remove what stands in the place of a file of another type */
    STEP_DIRECTORIES,
    STEP_OBJECTS,
    STEP_FILES,
    STEP_REFS,
    STEP_HEADS, /* each HEAD, and then the config beside it */
    STEP_REMOVE,
    STEP_MODES,
    STEP_COUNT,
} Step;

void aj_apply_clear(AjApply *apply)
{
    g_clear_pointer(&apply->chosen, g_ptr_array_unref);
    g_clear_pointer(&apply->changes, aj_changes_free);
    g_clear_pointer(&apply->journal, aj_journal_free);
    g_clear_pointer(&apply->backups, g_free);
}

static void choose_with_directories(AjChange *change)
{
    change->is_chosen = TRUE;
    for (AjChange *above = change->parent; above != NULL; above = above->parent)
        above->is_chosen |= S_ISDIR(above->after.mode) && !S_ISDIR(above->before.mode);
}

/* A path in a git directory chooses all of it, since refs are of no use without their objects. */
static const char *widen_to_repository(const AjChanges *changes, const char *path)
{
    const AjChange *change = aj_path_lookup_deepest(changes->by_path, path);

    for (; change != NULL && change->kind == AJ_CHANGE_GIT &&
           aj_path_beneath(changes->project.path, change->path) == NULL;
         change = change->parent)
        path = change->path;
    return path;
}

static gboolean choose_beneath(AjChanges *changes, const char *named, const AjJournal *journal,
                               GError **error)
{
    const char *path = widen_to_repository(changes, named);
    gboolean is_all = aj_path_beneath(changes->project.path, path) != NULL;
    const AjChange *refused = NULL;
    gboolean found = FALSE;

    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];

        if (!change->differs || (!is_all && aj_path_beneath(change->path, path) == NULL))
            continue;
        if (change->is_left_out && change->reason != NULL)
            refused = change;
        if (!change->is_left_out)
            choose_with_directories(change);
        found |= !change->is_left_out;
    }

    if (found || is_all || journal->is_resumed)
        return TRUE;
    if (refused != NULL)
        return aj_fail(error, "%s is never applied, since it %s; make that change yourself",
                       refused->label, refused->reason);
    return aj_fail(error, "the review has no change at %s; see agentjail diff --stat", named);
}

gboolean aj_apply_choose(AjApply *apply, const GPtrArray *paths, GError **error)
{
    AjChanges *changes = apply->changes;

    if (paths->len == 0)
        choose_beneath(changes, changes->project.path, apply->journal, NULL);
    for (guint i = 0; i < paths->len; i++)
        if (!choose_beneath(changes, paths->pdata[i], apply->journal, error))
            return FALSE;

    apply->chosen = g_ptr_array_new();
    apply->is_complete = TRUE;
    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *change = changes->all->pdata[i];

        if (aj_journal_has_cleared(apply->journal, change))
            change->conflict = NULL;
        if (change->is_chosen)
            g_ptr_array_add(apply->chosen, change);
        apply->has_git |= change->is_chosen && change->kind == AJ_CHANGE_GIT;
        apply->is_complete &= change->is_chosen || !aj_change_is_applicable(change);
    }
    return TRUE;
}

/* TRUE for a file that becomes a directory or the reverse, and for such a directory's contents. */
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
    if (change->git_path == NULL)
        return step == (change->content != NULL ? STEP_HEADS : STEP_FILES);
    if (aj_text_matches("(.+/)?HEAD|config(\\.worktree)?", change->git_path))
        return step == STEP_HEADS;
    return step ==
           (aj_text_matches("(?s)(lfs/)?objects/.+", change->git_path) ? STEP_OBJECTS : STEP_REFS);
}

/* Fails with ESTALE if the user has saved the file since the trees were compared. */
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
    aj_autofd int fd = aj_change_open_directory(change, AJ_BEFORE, O_RDONLY);

    return fd >= 0 && fchmod(fd, change->after.mode & ALLPERMS & ~S_ISUID) == 0;
}

static gboolean take_step(const AjChange *change, Step step, const char *temp_name)
{
    if (step == STEP_MODES)
        return set_mode(change);

    aj_autofd int parent = aj_change_open_directory(change->parent, AJ_BEFORE, O_PATH);
    if (parent < 0 || !check_unchanged(change, parent))
        return FALSE;
    if (step == STEP_DIRECTORIES)
        return mkdirat(parent, change->name, (change->after.mode & ACCESSPERMS) | S_IRWXU) == 0;
    if (step == STEP_CLEAR || step == STEP_REMOVE)
        return unlinkat(parent, change->name, S_ISDIR(change->before.mode) ? AT_REMOVEDIR : 0) == 0;
    return aj_temp_files_put(temp_name, change, parent);
}

static gboolean take_steps(const GPtrArray *chosen, const char *temp_name, GError **error)
{
    for (Step step = 0; step < STEP_COUNT; step++) {
        gboolean is_backwards = step == STEP_CLEAR || step >= STEP_REMOVE;

        for (guint i = 0; i < chosen->len; i++) {
            const AjChange *change = chosen->pdata[is_backwards ? chosen->len - 1 - i : i];

            if (!takes_part(change, step) || take_step(change, step, temp_name))
                continue;
            return errno == ESTALE ? aj_fail(error, "%s changed just now", change->path)
                                   : aj_fail_errno(error, "cannot change %s", change->path);
        }
    }
    return aj_temp_files_flush(chosen, error);
}

/* The project as it will be once step `last` is done. */
typedef struct {
    const AjChanges *changes;
    Step last;
} Moment;

static GString *read_at(const char *path, gconstpointer data)
{
    const Moment *moment = data;
    const AjChange *change = aj_changes_find(moment->changes, path, NULL);
    AjSide side = AJ_BEFORE;

    for (Step step = STEP_OBJECTS; step <= moment->last; step++)
        if (change != NULL && change->is_chosen && takes_part(change, step))
            side = AJ_AFTER;
    return aj_changes_read(moment->changes, side, path, NULL, AJ_REFS_MAX_BYTES);
}

static char *describe_head_at(const AjChanges *changes, Step last)
{
    Moment moment = { changes, last };
    g_autoptr(AjRefs) refs = aj_refs_new(changes->project.git_directory,
                                         changes->project.common_directory, read_at, &moment);

    return *changes->project.git_directory == '\0' ? g_strdup("") : aj_refs_describe_head(refs);
}

static void fill_journal(const AjApply *apply)
{
    g_autofree char *present = describe_head_at(apply->changes, STEP_CLEAR);

    for (guint i = 0; i < apply->chosen->len; i++) {
        const AjChange *change = apply->chosen->pdata[i];

        if (change->after.mode != 0 && takes_part(change, STEP_CLEAR))
            g_hash_table_add(apply->journal->cleared, g_strdup(change->path));
    }
    for (Step last = STEP_FILES; last <= STEP_REMOVE; last++) {
        g_autofree char *head = describe_head_at(apply->changes, last);

        if (strcmp(head, present) != 0)
            g_ptr_array_add(apply->journal->heads, g_steal_pointer(&head));
    }
}

gboolean aj_apply(AjApply *apply, GError **error)
{
    const AjJournal *journal = apply->journal;
    const GPtrArray *roots = apply->changes->project.roots;

    fill_journal(apply);
    /* This also covers the caller's checks of objects and conflicts. */
    if (!aj_parse_check(error))
        return FALSE;

    gboolean is_ready = aj_journal_remove_temp_files(journal, roots, error) &&
                        aj_journal_save(journal, error) && aj_back_up_conflicts(apply, error) &&
                        aj_temp_files_write(apply->chosen, journal->temp_name, error);

    if (is_ready && take_steps(apply->chosen, journal->temp_name, error))
        return aj_journal_remove_temp_files(journal, roots, error);
    if (aj_journal_remove_temp_files(journal, roots, NULL) && !is_ready && !journal->is_resumed) {
        aj_journal_remove(journal, NULL);
        aj_error_add_cure(error,
                          "the project is unchanged; mend that, and run agentjail apply again");
    } else {
        aj_error_add_cure(error, "a part is applied; mend that, and run agentjail apply again");
    }
    return FALSE;
}

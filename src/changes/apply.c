#include "changes/apply.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/statvfs.h>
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
    STEP_PACKED, /* after the loose refs, so that each ref has its old value or its new one */
    STEP_HEADS,  /* each HEAD, and then the config beside it */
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
    if (apply->holds_signals) {
        fflush(stdout);
        sigprocmask(SIG_UNBLOCK, &apply->held, NULL);
    }
}

static void choose_with_directories(AjChange *change)
{
    change->is_chosen = TRUE;
    for (AjChange *above = change->parent; above != NULL; above = above->parent)
        above->is_chosen |= S_ISDIR(above->after.mode) && !S_ISDIR(above->before.mode);
}

const char *aj_apply_widen(const AjChanges *changes, const char *path)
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
    const char *path = aj_apply_widen(changes, named);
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

    if (found || is_all || journal->is_resumed || changes->saved != NULL)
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
    if (strcmp(change->git_path, "packed-refs") == 0)
        return step == STEP_PACKED;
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

    return fd >= 0 && fchmod(fd, aj_change_new_mode(change)) == 0;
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
        return unlinkat(parent, change->name, S_ISDIR(change->before.mode) ? AT_REMOVEDIR : 0) ==
                   0 ||
               errno == ENOENT;
    return aj_temp_files_put(temp_name, change, parent);
}

static gboolean remove_temp_files(const AjApply *apply, GError **error)
{
    return aj_journal_remove_temp_files(apply->journal, apply->changes->project.roots, error);
}

static gboolean take_steps(const AjApply *apply, GError **error)
{
    const GPtrArray *chosen = apply->chosen;
    const char *temp_name = apply->journal->temp_name;

    for (Step step = 0; step < STEP_COUNT; step++) {
        gboolean is_backwards = step == STEP_CLEAR || step >= STEP_REMOVE;

        /* A root may become read-only. */
        if (step == STEP_MODES && !remove_temp_files(apply, error))
            return FALSE;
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

/* A signal that the process ignores stays ignored. */
static void hold_signals(AjApply *apply)
{
    static const int interruptions[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
    struct sigaction action;

    sigemptyset(&apply->held);
    for (gsize i = 0; i < G_N_ELEMENTS(interruptions); i++)
        if (sigaction(interruptions[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&apply->held, interruptions[i]);
    apply->holds_signals = sigprocmask(SIG_BLOCK, &apply->held, NULL) == 0;
}

/* Removes the files that would go or shrink anyway, if that makes room for the new ones. */
static gboolean make_room(const AjApply *apply)
{
    g_autoptr(GPtrArray) larger = g_ptr_array_new();
    struct statvfs disk;
    gboolean has_removed = FALSE;

    if (statvfs(apply->changes->project.path, &disk) < 0)
        return FALSE;

    gint64 room = (gint64)(disk.f_bavail * disk.f_frsize);
    for (guint i = 0; i < apply->chosen->len; i++) {
        AjChange *change = apply->chosen->pdata[i];

        room -= S_ISREG(change->after.mode) ? change->after.size : 0;
        if (S_ISREG(change->before.mode) && change->before.size > change->after.size &&
            (change->kind != AJ_CHANGE_GIT || change->after.mode == 0) &&
            !aj_text_matches("refs/.+|packed-refs",
                             change->git_path != NULL ? change->git_path : "")) {
            g_ptr_array_add(larger, change);
            room += change->before.size;
        }
    }
    for (guint i = 0; room >= 0 && i < larger->len; i++)
        has_removed |= take_step(larger->pdata[i], STEP_REMOVE, NULL);
    return has_removed;
}

/* Sets *has_begun if it changes the project, which it may only when a checkpoint holds that. */
static gboolean write_temp_files(AjApply *apply, gboolean *has_begun, GError **error)
{
    const char *temp_name = apply->journal->temp_name;
    AjSavedSide *saved = apply->changes->saved;
    g_autoptr(GError) failure = NULL;

    if (aj_temp_files_write(apply->chosen, temp_name, &apply->held, &failure))
        return TRUE;

    gboolean is_full = failure->code == ENOSPC || failure->code == EDQUOT;
    if (!is_full && !aj_changes_check(apply->changes, error))
        return FALSE;
    if (!is_full || saved == NULL || !remove_temp_files(apply, NULL) || !make_room(apply)) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return FALSE;
    }
    *has_begun = TRUE;
    g_clear_error(&saved->error);
    return aj_temp_files_write(apply->chosen, temp_name, &apply->held, error);
}

gboolean aj_change_is_closed(const AjChange *change)
{
    return S_ISDIR(change->before.mode) && (change->before.mode & S_IRWXU) != S_IRWXU &&
           faccessat(AT_FDCWD, change->path, R_OK | W_OK | X_OK, AT_EACCESS) < 0;
}

/* Without a user namespace, modes bind us too. The last step sets them again. */
static gboolean open_directories(const AjApply *apply)
{
    gboolean has_opened = FALSE;

    for (guint i = 0; i < apply->chosen->len; i++) {
        AjChange *change = apply->chosen->pdata[i];
        aj_autofd int fd =
            aj_change_is_closed(change) ? aj_change_open_directory(change, AJ_BEFORE, O_PATH) : -1;

        if (fd < 0 || !aj_tree_let_owner_in(fd, &(struct stat){ .st_mode = change->before.mode }))
            continue;
        change->before.mode = S_IFDIR | (change->before.mode & ACCESSPERMS) | S_IRWXU;
        has_opened = TRUE;
    }
    return has_opened;
}

gboolean aj_apply(AjApply *apply, GError **error)
{
    const AjJournal *journal = apply->journal;
    gboolean is_undo = apply->changes->saved != NULL;
    gboolean has_begun = journal->is_resumed;

    fill_journal(apply);
    /* This also covers the caller's checks of objects and conflicts. */
    if (!aj_parse_check(error) || !aj_changes_check(apply->changes, error))
        return FALSE;
    hold_signals(apply);

    gboolean is_ready = remove_temp_files(apply, error) && aj_journal_save(journal, error) &&
                        aj_back_up_conflicts(apply, error);
    has_begun |= is_ready && is_undo && open_directories(apply);
    is_ready = is_ready && write_temp_files(apply, &has_begun, error);
    if (is_ready && take_steps(apply, error))
        return TRUE;

    gboolean is_unchanged = remove_temp_files(apply, NULL) && !is_ready && !has_begun;
    if (is_unchanged)
        aj_journal_remove(journal, NULL);
    /* An error of the store names its own cure. */
    if (apply->changes->saved == NULL || apply->changes->saved->error == NULL ||
        apply->changes->saved->error->code != 0)
        aj_error_add_cure(error, "%s; mend that, and run agentjail %s again",
                          is_unchanged ? "the project is unchanged"
                          : is_undo    ? "a part is undone"
                                       : "a part is applied",
                          apply->command != NULL ? apply->command : "apply");
    return FALSE;
}

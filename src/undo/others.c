#include "undo/others.h"

#include "changes/checkouts.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"

enum {
    MAX_LOG_BYTES = 256 << 20,
};

/* Nothing tells who moved a ref, but each checkout's HEAD has a reflog of its own. */
typedef struct {
    char *branch; /* what it has checked out */
    char *log;
    const char *news; /* the lines of `log` since the target */
} Checkout;

struct AjOthers {
    AjRollback *rollback;
    const char *common;
    GArray *checkouts;
    char *own_log;
};

gboolean aj_others_own_checkout(const AjRollback *rollback, const char *path)
{
    const char *project = rollback->target->project;

    if (aj_path_beneath(project, path) != NULL || !aj_tree_has(path, ".git"))
        return FALSE;
    if (aj_path_beneath(path, project) == NULL)
        return TRUE;

    g_autoptr(GPtrArray) its = aj_checkpoint_list(rollback->store, path, NULL);
    return its != NULL && its->len > 0 &&
           ((const AjCheckpoint *)its->pdata[0])->time > rollback->target->time;
}

gboolean aj_others_own_worktree(const AjRollback *rollback, const AjChange *top)
{
    if (strcmp(top->path, rollback->target->git_directory) == 0)
        return FALSE;

    for (AjSide side = AJ_BEFORE; side <= AJ_AFTER; side++) {
        g_autoptr(GString) text =
            aj_changes_read(rollback->changes, side, top->path, "gitdir", PATH_MAX);
        g_autofree char *checkout =
            text == NULL ? NULL : g_canonicalize_filename(text->str, top->path);

        if (checkout != NULL && aj_path_pop(checkout) && aj_others_own_checkout(rollback, checkout))
            return TRUE;
    }
    return FALSE;
}

static gboolean is_destroyed(const AjChanges *changes, const AjChange *top, const char *name)
{
    AjFileState state = aj_changes_stat(changes, AJ_BEFORE, top->path, name);

    if (!S_ISREG(state.mode) || state.size == 0)
        return TRUE;
    if (strcmp(name, "HEAD") != 0 && strcmp(name, "index") != 0)
        return FALSE;

    g_autoptr(GString) text = aj_changes_read(changes, AJ_BEFORE, top->path, name, MAX_LOG_BYTES);
    return text != NULL && !aj_text_matches("(?s)(DIRC|ref: refs/|[0-9a-f]{40}).*", text->str);
}

/* A checkpoint after the target can hold their newer version. */
static void take_newest(AjRollback *rollback, AjChange *change)
{
    for (guint i = rollback->history->len - 1; i-- > aj_rollback_target_index(rollback) + 1;) {
        AjEntry entry = aj_rollback_find(rollback, rollback->history->pdata[i], change->path);

        if (!S_ISREG(entry.mode) || entry.size == 0 || entry.unsaved != AJ_SAVED ||
            memcmp(&entry.content, &change->ids[AJ_BEFORE], sizeof entry.content) == 0)
            continue;
        change->ids[AJ_AFTER] = entry.content;
        change->after.size = entry.size;
        change->after.modified = entry.modified;
        return;
    }
}

void aj_others_keep_state(AjRollback *rollback, const AjChange *top, AjChange *change)
{
    const char *name = aj_path_beneath(change->path, top->path);
    gboolean is_state = aj_text_matches("HEAD|index|logs/HEAD", name);
    gboolean is_needed = is_state || aj_text_matches("commondir|gitdir|logs", name);

    if (change->after.mode == 0 ||
        !(is_needed ? is_destroyed(rollback->changes, top, name)
                    : change->before.mode == 0 && is_destroyed(rollback->changes, top, "HEAD")))
        aj_rollback_keep(change);
    else if (is_state && S_ISREG(change->after.mode))
        take_newest(rollback, change);
}

/* Reads a file as it will be after `undo`. A missing one is empty. */
static char *read_result(const AjChanges *changes, const char *directory, const char *name)
{
    gboolean is_restored = aj_change_is_applicable(aj_changes_find(changes, directory, name));
    GString *text = aj_changes_read(changes, is_restored ? AJ_AFTER : AJ_BEFORE, directory, name,
                                    MAX_LOG_BYTES);

    return text != NULL ? g_string_free(text, FALSE) : g_strdup("");
}

static char *read_saved(const AjRollback *rollback, const AjCheckpoint *checkpoint,
                        const char *directory, const char *name)
{
    GString *text = aj_rollback_read(rollback, checkpoint, directory, name);

    return text != NULL ? g_string_free(text, FALSE) : g_strdup("");
}

static void checkout_clear(gpointer data)
{
    g_free(((Checkout *)data)->branch);
    g_free(((Checkout *)data)->log);
}

AjOthers *aj_others_new(AjRollback *rollback, const char *common, const GPtrArray *tops)
{
    const char *own = rollback->target->git_directory;
    AjOthers others = { rollback, common, g_array_new(FALSE, FALSE, sizeof(Checkout)), NULL };

    g_array_set_clear_func(others.checkouts, checkout_clear);
    others.own_log = read_saved(rollback, aj_rollback_now(rollback),
                                aj_path_beneath(own, common) != NULL ? own : common, "logs/HEAD");
    for (guint i = 0; i < tops->len; i++) {
        const char *top = ((const AjChange *)tops->pdata[i])->path;
        g_autofree char *head = read_result(rollback->changes, top, "HEAD");
        g_autofree char *old = read_saved(rollback, rollback->target, top, "logs/HEAD");
        Checkout checkout = { aj_refs_parse_loose(&(GString){ head, strlen(head), 0 }),
                              read_result(rollback->changes, top, "logs/HEAD"), NULL };
        gsize same = 0;

        while (old[same] != '\0' && old[same] == checkout.log[same])
            same++;
        checkout.news = checkout.log + same;
        g_array_append_val(others.checkouts, checkout);
    }
    return g_memdup2(&others, sizeof others);
}

void aj_others_free(AjOthers *others)
{
    g_array_unref(others->checkouts);
    g_free(others->own_log);
    g_free(others);
}

gboolean aj_others_were_active(const AjOthers *others)
{
    for (guint i = 0; i < others->checkouts->len; i++)
        if (*g_array_index(others->checkouts, Checkout, i).news != '\0')
            return TRUE;
    return FALSE;
}

/* A reflog's line is "OLD NEW AUTHOR TIME<tab>MESSAGE". Returns the last line's NEW, or NULL. */
static char *last_id(const char *log)
{
    const char *newline = *log == '\0' ? NULL : memrchr(log, '\n', strlen(log) - 1);
    const char *space = strchr(newline != NULL ? newline : log, ' ');
    g_autofree char *id = space == NULL ? NULL : g_strndup(space + 1, strcspn(space + 1, " "));

    return aj_git_is_object_id(id) ? g_steal_pointer(&id) : NULL;
}

/* Whether it has left the branch at `value`, or has made the commit that the ref names. */
static gboolean has_set(const AjOthers *others, const Checkout *checkout, const char *ref,
                        const char *value)
{
    const char *name = g_str_has_prefix(ref, "refs/heads/") ? ref + strlen("refs/heads/") : ref;
    g_autofree char *as_new = g_strconcat(" ", value, " ", NULL);
    g_autofree char *left = g_strconcat("moving from ", name, " to ", NULL);

    return strstr(checkout->news, as_new) != NULL &&
           (strstr(checkout->news, left) != NULL ||
            (strstr(checkout->log, as_new) >= checkout->news &&
             strstr(others->own_log, as_new) == NULL));
}

char *aj_others_find_value(const AjOthers *others, const char *ref, const char *value)
{
    gboolean is_id = aj_git_is_object_id(value);

    for (guint i = 0; i < others->checkouts->len; i++) {
        const Checkout *checkout = &g_array_index(others->checkouts, Checkout, i);

        if (strcmp(checkout->branch, ref) == 0 && *checkout->news != '\0')
            return last_id(checkout->log);
        /* Without a reflog, only a missing branch is known to be the jail's work. */
        if (is_id && (strcmp(checkout->branch, ref) == 0 ? *checkout->log == '\0'
                                                         : has_set(others, checkout, ref, value)))
            return g_strdup(value);
    }
    return NULL;
}

/* A stash's message names the branch that it was made on. */
static gboolean is_their_stash(const AjOthers *others, const char *line)
{
    const char *message = strchr(line, '\t');
    const char *name = message == NULL                          ? NULL
                       : g_str_has_prefix(message, "\tWIP on ") ? message + strlen("\tWIP on ")
                       : g_str_has_prefix(message, "\tOn ")     ? message + strlen("\tOn ")
                                                                : NULL;
    g_autofree char *ref =
        name == NULL ? NULL : g_strdup_printf("refs/heads/%.*s", (int)strcspn(name, ":"), name);

    for (guint i = 0; ref != NULL && i < others->checkouts->len; i++)
        if (strcmp(g_array_index(others->checkouts, Checkout, i).branch, ref) == 0)
            return TRUE;
    return ref != NULL &&
           aj_checkouts_use_branch(&others->rollback->changes->project, others->common, ref);
}

/* Appends a line with the right OLD, unless the log has that stash. Returns whether it did. */
static gboolean add_stash(GString *log, const char *line)
{
    const char *rest = strchr(line, ' ');
    g_autofree char *id = last_id(line);

    if (id == NULL || strstr(log->str, rest) != NULL)
        return FALSE;

    g_autofree char *below = log->len > 0 ? last_id(log->str) : NULL;
    g_autofree char *zeros = g_strnfill(strlen(id), '0');
    g_string_append_printf(log, "%s%s\n", below != NULL ? below : zeros, rest);
    return TRUE;
}

char *aj_others_merge_stashes(const AjOthers *others)
{
    static const char name[] = "logs/refs/stash";
    AjRollback *rollback = others->rollback;
    g_autoptr(GString) log = aj_rollback_read(rollback, rollback->target, others->common, name);
    gboolean has_theirs = FALSE;

    if (log == NULL)
        log = g_string_new(NULL);
    /* The earlier checkpoints have the stashes that the jail has dropped since. */
    for (guint i = aj_rollback_target_index(rollback) + 1; i < rollback->history->len; i++) {
        g_autofree char *text =
            read_saved(rollback, rollback->history->pdata[i], others->common, name);

        for (char *rest = text, *line; (line = strsep(&rest, "\n")) != NULL;)
            has_theirs |= is_their_stash(others, line) && add_stash(log, line);
    }
    if (!has_theirs)
        return NULL;

    char *top = last_id(log->str);
    aj_rollback_write(rollback, others->common, name, g_steal_pointer(&log));
    return top;
}

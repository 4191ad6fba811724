#include "undo/others.h"

#include "changes/checkouts.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/repository.h"
#include "protocol/parse_client.h"

enum {
    MAX_BYTES = 256 << 20,
};

/* The strings that AJ_PARSE_REFLOG gives for a line. */
enum {
    LINE_ID,
    LINE_BRANCH,
    LINE_TEXT,
    LINE_FIELDS,
};

/* Nothing tells who moved a ref, but each checkout's HEAD has a reflog of its own. */
typedef struct {
    char *branch; /* what it has checked out */
    GStrv log;
    const char *last_id; /* NULL without a reflog */
    GHashTable *olds;    /* the ids in the lines that the target has too */
    GHashTable *news;    /* the ids, and the branches that it has left, in the later lines */
} Checkout;

struct AjOthers {
    AjRollback *rollback;
    const char *common;
    GArray *checkouts;
    GHashTable *own_ids; /* those in this checkout's reflog */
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

        if (checkout == NULL || !aj_path_pop(checkout) ||
            !aj_others_own_checkout(rollback, checkout))
            continue;

        /* A jail can name any checkout here, but cannot make that one point back. */
        g_autofree char *named = aj_repository_follow(checkout);
        if (side == AJ_AFTER || g_strcmp0(named, top->path) == 0)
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

    g_autoptr(GString) text = aj_changes_read(changes, AJ_BEFORE, top->path, name, MAX_BYTES);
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

/* Reads a file as it will be after `undo`. */
static GString *read_result(const AjChanges *changes, const char *directory, const char *name)
{
    gboolean is_restored = aj_change_is_applicable(aj_changes_find(changes, directory, name));

    return aj_changes_read(changes, is_restored ? AJ_AFTER : AJ_BEFORE, directory, name, MAX_BYTES);
}

/* Takes `text`, which may be NULL. */
static GStrv parse_log(GString *text)
{
    if (text == NULL)
        return g_new0(char *, 1);

    g_auto(GStrv) log = aj_parse(AJ_PARSE_REFLOG, text->str, text->len, NULL);

    g_string_free(text, TRUE);
    for (char **line = log; line != NULL && *line != NULL; line += LINE_FIELDS) {
        if (!aj_git_is_object_id(line[LINE_ID]) || !line[LINE_BRANCH] || !line[LINE_TEXT]) {
            aj_parse_reject();
            return g_new0(char *, 1);
        }
    }
    return log != NULL ? g_steal_pointer(&log) : g_new0(char *, 1);
}

static void checkout_clear(gpointer data)
{
    Checkout *checkout = data;

    g_free(checkout->branch);
    g_strfreev(checkout->log);
    g_hash_table_unref(checkout->olds);
    g_hash_table_unref(checkout->news);
}

static Checkout read_checkout(const AjRollback *rollback, const char *top)
{
    g_autoptr(GString) head = read_result(rollback->changes, top, "HEAD");
    g_auto(GStrv) olds = parse_log(aj_rollback_read(rollback, rollback->target, top, "logs/HEAD"));
    Checkout checkout = { head != NULL ? aj_refs_parse_loose(head) : g_strdup(""),
                          parse_log(read_result(rollback->changes, top, "logs/HEAD")), NULL,
                          g_hash_table_new(g_str_hash, g_str_equal),
                          g_hash_table_new(g_str_hash, g_str_equal) };
    char **old = olds;

    for (char **line = checkout.log; *line != NULL; line += LINE_FIELDS) {
        checkout.last_id = line[LINE_ID];
        if (g_hash_table_size(checkout.news) == 0 && *old != NULL &&
            strcmp(old[LINE_TEXT], line[LINE_TEXT]) == 0) {
            g_hash_table_add(checkout.olds, line[LINE_ID]);
            old += LINE_FIELDS;
        } else {
            g_hash_table_add(checkout.news, line[LINE_ID]);
            g_hash_table_add(checkout.news, line[LINE_BRANCH]);
        }
    }
    return checkout;
}

AjOthers *aj_others_new(AjRollback *rollback, const char *common, const GPtrArray *tops)
{
    const char *own = rollback->target->git_directory;
    AjOthers others = { rollback, common, g_array_new(FALSE, FALSE, sizeof(Checkout)),
                        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL) };
    g_auto(GStrv) own_log = parse_log(
        tops->len == 0
            ? NULL
            : aj_rollback_read(rollback, aj_rollback_now(rollback),
                               aj_path_beneath(own, common) != NULL ? own : common, "logs/HEAD"));

    for (char **line = own_log; *line != NULL; line += LINE_FIELDS)
        g_hash_table_add(others.own_ids, g_strdup(line[LINE_ID]));
    g_array_set_clear_func(others.checkouts, checkout_clear);
    for (guint i = 0; i < tops->len; i++) {
        Checkout checkout = read_checkout(rollback, ((const AjChange *)tops->pdata[i])->path);

        g_array_append_val(others.checkouts, checkout);
    }
    return g_memdup2(&others, sizeof others);
}

void aj_others_free(AjOthers *others)
{
    g_array_unref(others->checkouts);
    g_hash_table_unref(others->own_ids);
    g_free(others);
}

gboolean aj_others_were_active(const AjOthers *others)
{
    for (guint i = 0; i < others->checkouts->len; i++)
        if (g_hash_table_size(g_array_index(others->checkouts, Checkout, i).news) > 0)
            return TRUE;
    return FALSE;
}

/* Whether it has left the branch at `value`, or has made the commit that the ref names. */
static gboolean has_set(const AjOthers *others, const Checkout *checkout, const char *ref,
                        const char *value)
{
    return g_hash_table_contains(checkout->news, value) &&
           (g_hash_table_contains(checkout->news, ref) ||
            (!g_hash_table_contains(checkout->olds, value) &&
             !g_hash_table_contains(others->own_ids, value)));
}

char *aj_others_find_value(const AjOthers *others, const char *ref, const char *value)
{
    for (guint i = 0; i < others->checkouts->len; i++) {
        const Checkout *checkout = &g_array_index(others->checkouts, Checkout, i);
        gboolean is_on_it = strcmp(checkout->branch, ref) == 0;

        if (is_on_it && g_hash_table_size(checkout->news) > 0)
            return g_strdup(checkout->last_id);
        /* Without a reflog, only a missing branch is known to be the jail's work. */
        if (aj_git_is_object_id(value) &&
            (is_on_it ? checkout->last_id == NULL : has_set(others, checkout, ref, value)))
            return g_strdup(value);
    }
    return NULL;
}

static gboolean is_their_branch(const AjOthers *others, const char *ref)
{
    for (guint i = 0; *ref != '\0' && i < others->checkouts->len; i++)
        if (strcmp(g_array_index(others->checkouts, Checkout, i).branch, ref) == 0)
            return TRUE;
    return aj_checkouts_use_branch(&others->rollback->changes->project, others->common, ref);
}

char *aj_others_merge_stashes(const AjOthers *others)
{
    static const char name[] = "logs/refs/stash";
    AjRollback *rollback = others->rollback;
    guint target = aj_rollback_target_index(rollback);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) merged = g_string_new(NULL);
    g_autofree char *top = NULL;
    gboolean has_theirs = FALSE;

    /* The earlier checkpoints have the stashes that the jail has dropped since. */
    for (guint i = target; i < rollback->history->len; i++) {
        g_auto(GStrv) log = parse_log(
            aj_rollback_read(rollback, rollback->history->pdata[i], others->common, name));

        for (char **line = log; *line != NULL; line += LINE_FIELDS) {
            gboolean is_new = g_hash_table_add(seen, g_strdup(line[LINE_TEXT]));

            if (i > target && !(is_new && is_their_branch(others, line[LINE_BRANCH])))
                continue;

            g_autofree char *below = top != NULL ? top : g_strnfill(strlen(line[LINE_ID]), '0');
            g_string_append_printf(merged, "%s %s\n", below, line[LINE_TEXT]);
            top = g_strdup(line[LINE_ID]);
            has_theirs = i > target;
        }
    }
    if (!has_theirs)
        return NULL;
    aj_rollback_write(rollback, others->common, name, g_steal_pointer(&merged));
    return g_steal_pointer(&top);
}

#include "undo/refs.h"

#include "undo/later.h"

typedef enum {
    RESTORED,
    USERS,
    HELD,
    OTHERS,
} Fate;

/* A ref whose value is not the target's. A value is NULL if the ref does not exist. */
typedef struct {
    char *now;
    char *result;
    Fate fate;
} Ref;

struct AjRefRollback {
    AjRollback *rollback;
    const AjChange *top;
    const GPtrArray *entries;
    AjRefs *now;
    AjRefs *target;
    GTree *by_name; /* Ref */
};

static void ref_free(gpointer data)
{
    Ref *ref = data;

    g_free(ref->now);
    g_free(ref->result);
    g_free(ref);
}

static int compare_names(gconstpointer a, gconstpointer b, gpointer unused)
{
    (void)unused;
    return strcmp(a, b);
}

static void settle(Ref *ref, Fate fate, char *result)
{
    g_free(ref->result);
    *ref = (Ref){ ref->now, result, fate };
}

static void consider(AjRefRollback *refs, const AjOthers *others, const char *name)
{
    if (!aj_git_is_ref_name(name) || g_tree_lookup(refs->by_name, name) != NULL)
        return;

    Ref *ref = g_new(Ref, 1);
    gboolean is_stash = strcmp(name, "refs/stash") == 0;

    *ref = (Ref){ aj_refs_read(refs->now, name), aj_refs_read(refs->target, name), RESTORED };
    if (g_strcmp0(ref->now, ref->result) == 0 && !is_stash) {
        ref_free(ref);
        return;
    }
    g_tree_insert(refs->by_name, g_strdup(name), ref);

    gboolean is_users = aj_later_has_moved(refs->rollback, refs->top->path, name);
    char *theirs = !is_stash  ? aj_others_find_value(others, name, ref->now)
                   : is_users ? NULL
                              : aj_others_merge_stashes(others);

    if (theirs != NULL && (!is_users || g_strcmp0(theirs, ref->now) == 0)) {
        settle(ref, OTHERS, theirs);
        return;
    }
    g_free(theirs);
    if (is_users && g_strcmp0(ref->now, ref->result) != 0)
        settle(ref, USERS, g_strdup(ref->now));
}

static void consider_packed(AjRefRollback *refs, const AjOthers *others, AjRefs *one, AjRefs *other)
{
    GHashTableIter each;
    gpointer name;
    gpointer id;

    g_hash_table_iter_init(&each, aj_refs_packed(one));
    while (g_hash_table_iter_next(&each, &name, &id))
        if (g_strcmp0(id, g_hash_table_lookup(aj_refs_packed(other), name)) != 0)
            consider(refs, others, name);
}

AjRefRollback *aj_ref_rollback_new(AjRollback *rollback, const AjChange *top,
                                   const GPtrArray *entries, const AjOthers *others)
{
    AjRefRollback *refs = g_new(AjRefRollback, 1);

    *refs = (AjRefRollback){ rollback,
                             top,
                             entries,
                             aj_rollback_refs(rollback, aj_rollback_now(rollback), top->path),
                             aj_rollback_refs(rollback, rollback->target, top->path),
                             g_tree_new_full(compare_names, NULL, g_free, ref_free) };
    for (guint i = 0; i < entries->len; i++) {
        const AjChange *change = entries->pdata[i];

        if (!aj_change_is_applicable(change))
            continue;
        if (strcmp(change->git_path, "packed-refs") == 0) {
            consider_packed(refs, others, refs->now, refs->target);
            consider_packed(refs, others, refs->target, refs->now);
        } else if (strcmp(change->git_path, "logs/refs/stash") == 0) {
            consider(refs, others, "refs/stash");
        } else if (S_ISREG(change->before.mode) || S_ISREG(change->after.mode)) {
            consider(refs, others, change->git_path);
        }
    }
    return refs;
}

void aj_ref_rollback_free(AjRefRollback *refs)
{
    g_tree_unref(refs->by_name);
    g_free(refs);
}

gboolean aj_ref_rollback_is_users(const AjRefRollback *refs, const char *name)
{
    for (GTreeNode *node = g_tree_node_first(refs->by_name); node != NULL;
         node = g_tree_node_next(node))
        if (((const Ref *)g_tree_node_value(node))->fate == USERS &&
            (name == NULL || strcmp(g_tree_node_key(node), name) == 0))
            return TRUE;
    return FALSE;
}

void aj_ref_rollback_hold(AjRefRollback *refs, const char *name)
{
    Ref *ref = name == NULL ? NULL : g_tree_lookup(refs->by_name, name);

    if (ref != NULL && ref->fate == RESTORED && aj_git_is_object_id(ref->now))
        settle(ref, HELD, g_strdup(ref->now));
}

static void describe(const AjRefRollback *refs, const char *name, const Ref *ref)
{
    const char *top = refs->top->path;
    gboolean is_main = strcmp(top, refs->rollback->target->common_directory) == 0;
    g_autofree char *label = g_strconcat(name, is_main ? NULL : " of ", refs->top->label, NULL);
    g_autofree char *saved = aj_refs_read(refs->target, name);

    if (ref->fate == USERS)
        aj_rollback_note(refs->rollback, top, TRUE,
                         "%s was changed after the run ended, and is left alone", label);
    else if (ref->fate == HELD)
        aj_rollback_note(refs->rollback, top, TRUE, "%s is left alone, as you have checked it out",
                         label);
    else if (ref->fate == OTHERS && saved != NULL && strcmp(saved, ref->result) != 0)
        aj_rollback_note(refs->rollback, top, FALSE,
                         "Kept %s, which another checkout has moved from %.12s.", label, saved);
    else if (ref->result == NULL && ref->now != NULL && S_ISDIR(refs->top->after.mode))
        aj_rollback_note(refs->rollback, top, FALSE, "Removed %s, which was at %.12s.", label,
                         ref->now);
}

/* A loose file that has the right value stays. Otherwise packed-refs gets the value. */
static void exempt(const AjRefRollback *refs, const char *name, const Ref *ref, GHashTable *edits)
{
    const AjChanges *changes = refs->rollback->changes;
    AjChange *file = aj_changes_find(changes, refs->top->path, name);
    g_autofree char *log_name = g_strconcat("logs/", name, NULL);
    AjChange *log = aj_changes_find(changes, refs->top->path, log_name);
    gboolean stays = g_strcmp0(ref->now, ref->result) == 0;

    if (log != NULL && log->content == NULL && (log->before.mode != 0 || ref->result == NULL))
        aj_rollback_keep(log);
    if (!stays) {
        g_autoptr(GString) text = g_string_new(ref->result);

        aj_rollback_write(refs->rollback, refs->top->path, name,
                          g_string_append_c(g_steal_pointer(&text), '\n'));
        return;
    }
    if (file != NULL && (S_ISREG(file->before.mode) || !S_ISDIR(file->after.mode)))
        aj_rollback_keep(file);
    if (!S_ISREG(aj_changes_stat(changes, AJ_BEFORE, refs->top->path, name).mode) &&
        g_strcmp0(g_hash_table_lookup(aj_refs_packed(refs->target), name), ref->result) != 0)
        g_hash_table_insert(edits, (gpointer)name, ref->result);
}

static void edit_packed(const AjRefRollback *refs, GHashTable *edits)
{
    AjRollback *rollback = refs->rollback;
    const char *top = refs->top->path;
    g_autoptr(GString) saved = aj_rollback_read(rollback, rollback->target, top, "packed-refs");
    GString *edited = aj_refs_edit_packed(saved != NULL ? saved : &(GString){ "", 0, 0 }, edits);

    if (edited != NULL)
        aj_rollback_write(rollback, top, "packed-refs", edited);
}

void aj_ref_rollback_finish(AjRefRollback *refs)
{
    g_autoptr(GHashTable) edits = g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *packed = g_build_filename(refs->top->path, "packed-refs", NULL);
    gboolean moves_any = FALSE;

    for (GTreeNode *node = g_tree_node_first(refs->by_name); node != NULL;
         node = g_tree_node_next(node)) {
        const Ref *ref = g_tree_node_value(node);

        describe(refs, g_tree_node_key(node), ref);
        moves_any |= g_strcmp0(ref->now, ref->result) != 0;
        if (ref->fate != RESTORED)
            exempt(refs, g_tree_node_key(node), ref, edits);
    }
    if (moves_any || !aj_later_has_changed(refs->rollback, packed)) {
        if (g_hash_table_size(edits) > 0)
            edit_packed(refs, edits);
        return;
    }

    /* The user has only packed the refs. */
    for (guint i = 0; i < refs->entries->len; i++) {
        AjChange *change = refs->entries->pdata[i];

        if (strcmp(change->git_path, "packed-refs") == 0 ||
            (g_str_has_prefix(change->git_path, "refs/") && !aj_change_is_directory(change)))
            aj_rollback_keep(change);
    }
}

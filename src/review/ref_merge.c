#include "review/ref_merge.h"

#include "changes/checkouts.h"
#include "common/error.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/refs.h"
#include "git/repository.h"

/* The merge of one repository. */
typedef struct {
    AjChanges *changes;
    AjChange *top;
    AjRefBases *bases;
    gint64 since;
    AjRefs *users;
    GHashTable *users_packed;
    GHashTable *jails_packed; /* NULL if the jail has not changed packed-refs */
    gboolean was_packed_in_the_run;
    gboolean needs_jails_packed;
    GHashTable *edits; /* to the user's packed-refs */
} Merge;

typedef struct {
    const char *name;
    AjChange *file; /* the overlay's file or whiteout, or NULL */
    gboolean is_loose;
    char *jails; /* the value in the jail, or NULL */
} Ref;

static gboolean holds_a_ref(const AjChange *change)
{
    return S_ISREG(change->after.mode) || S_ISREG(change->before.mode) ||
           (change->before.mode == 0 && change->after.mode == 0);
}

/* The user may have moved the ref and then packed it. Only an unchanged reflog rules that out. */
static gboolean may_have_moved_in_the_run(const Merge *merge, const Ref *ref)
{
    if (!merge->was_packed_in_the_run)
        return FALSE;

    g_autofree char *name = g_build_filename("logs", ref->name, NULL);
    const AjChange *jails = aj_changes_find(merge->changes, merge->top->path, name);
    AjFileState log = aj_changes_stat(merge->changes, AJ_BEFORE, merge->top->path, name);

    return log.mode == 0 || (log.changed > merge->since &&
                             (jails == NULL || log.size == 0 || !aj_change_only_appends(jails)));
}

static AjRefBase *add_base(const Merge *merge, const Ref *ref)
{
    const char *packed = g_hash_table_lookup(merge->users_packed, ref->name);
    /* If the user packed a ref after the jail copied packed-refs, the jail did not delete it. */
    gboolean is_unseen = merge->bases->has_all_packed ||
                         (merge->was_packed_in_the_run && ref->file == NULL && ref->jails == NULL);
    AjRefBase *base = aj_ref_bases_add(merge->bases, ref->name, is_unseen ? NULL : packed);

    base->is_contested = !is_unseen && g_strcmp0(packed, ref->jails) != 0 &&
                         (packed != NULL || !ref->is_loose) &&
                         may_have_moved_in_the_run(merge, ref);
    return base;
}

static AjRefBase *find_base(const Merge *merge, const Ref *ref)
{
    AjRefBase *base = g_hash_table_lookup(merge->bases->by_name, ref->name);
    const AjChange *file = ref->file;

    if (base == NULL)
        base = add_base(merge, ref);
    /* The user's loose file is the base, unless it is new in a directory that the jail removed. */
    if (file != NULL && !base->has_file && S_ISREG(file->before.mode) &&
        (file->conflict == NULL || !file->parent->is_replaced || ref->is_loose)) {
        g_free(base->value);
        base->value = aj_refs_read(merge->users, ref->name);
        base->is_contested = file->conflict != NULL;
    }
    /* The user deleted the ref during the run. Had they only packed it, it would have a value. */
    if (file != NULL && ref->is_loose && !base->has_file && file->before.mode == 0 &&
        file->conflict != NULL && base->value == NULL)
        base->is_contested = TRUE;
    base->has_file = file != NULL;
    return base;
}

/* The jail's file stays in the overlay if the jail would otherwise see a stale packed value. */
static void keep_users(const Merge *merge, const Ref *ref)
{
    if (ref->file == NULL || aj_change_is_directory(ref->file))
        return;
    ref->file->differs = FALSE;
    ref->file->conflict = NULL;
    ref->file->must_keep_copy =
        merge->jails_packed != NULL &&
        g_strcmp0(g_hash_table_lookup(merge->jails_packed, ref->name), ref->jails) != 0;
}

/*
 * Returns a change that removes the user's loose file, which would override packed-refs. A conflict
 * is reported on this change, even if the user has no such file.
 */
static AjChange *make_removal(const Merge *merge, const Ref *ref)
{
    AjChange *change = ref->file;

    if (change == NULL)
        change = aj_changes_include(merge->changes, merge->top, ref->name);
    if (!aj_change_is_directory(change))
        change->after = (AjFileState){ 0 };
    return change;
}

static const char *describe_conflict(const char *users)
{
    g_autofree char *value = users == NULL ? NULL : aj_text_escape_short(users, 100);
    g_autofree char *words =
        users == NULL ? g_strdup("removed") : g_strconcat("set to ", value, NULL);

    return g_intern_string(words);
}

static void move_ref(Merge *merge, const Ref *ref, const char *users, gboolean is_conflict)
{
    if (ref->jails == NULL &&
        aj_checkouts_use_branch(&merge->changes->project, merge->top->path, ref->name)) {
        AjChange *change = make_removal(merge, ref);

        change->differs = TRUE;
        aj_change_leave_out(change, "stays, as another worktree has it checked out");
        return;
    }
    if (!ref->is_loose &&
        g_strcmp0(g_hash_table_lookup(merge->users_packed, ref->name), ref->jails) != 0)
        g_hash_table_insert(merge->edits, g_strdup(ref->name), g_strdup(ref->jails));

    if (!ref->is_loose && !is_conflict &&
        !S_ISREG(aj_changes_stat(merge->changes, AJ_BEFORE, merge->top->path, ref->name).mode)) {
        keep_users(merge, ref);
        return;
    }

    AjChange *change = ref->is_loose ? ref->file : make_removal(merge, ref);
    change->differs = TRUE;
    change->conflict = is_conflict ? describe_conflict(users) : NULL;
}

static void merge_ref(Merge *merge, const Ref *ref)
{
    AjRefBase *base = find_base(merge, ref);
    gboolean has_moved = g_strcmp0(ref->jails, base->value) != 0;
    g_autofree char *users = has_moved ? aj_refs_read(merge->users, ref->name) : NULL;

    /* If both sides are equal, that value is the base of later changes. */
    if (has_moved && g_strcmp0(ref->jails, users) == 0) {
        g_free(base->value);
        base->value = g_strdup(users);
        has_moved = FALSE;
    }
    base->is_contested &= has_moved;
    base->is_deleted = has_moved && ref->jails == NULL;
    merge->needs_jails_packed |=
        ref->jails != NULL && !ref->is_loose && (has_moved || ref->file != NULL);

    if (has_moved)
        move_ref(merge, ref, users, base->is_contested || g_strcmp0(users, base->value) != 0);
    else
        keep_users(merge, ref);
}

static void merge_named(Merge *merge, const char *name)
{
    AjChange *change = aj_changes_find(merge->changes, merge->top->path, name);
    const AjRefBase *base = g_hash_table_lookup(merge->bases->by_name, name);
    Ref ref = { name, change != NULL && holds_a_ref(change) ? change : NULL,
                change != NULL && S_ISREG(change->after.mode), NULL };
    g_autoptr(GString) text =
        ref.is_loose ? aj_change_read(change, AJ_AFTER, AJ_REFS_MAX_BYTES) : NULL;
    gboolean is_unusable =
        change != NULL && change->after.mode != 0 && !S_ISDIR(change->after.mode) && text == NULL;

    /* A link, a special file or an unreadable one is no ref. The vetting deals with it. */
    if (is_unusable ||
        (ref.file == NULL && merge->jails_packed == NULL && !(base != NULL && base->is_deleted))) {
        g_hash_table_remove(merge->bases->by_name, name);
        return;
    }
    if (ref.is_loose)
        ref.jails = aj_refs_parse_loose(text);
    else if (merge->jails_packed != NULL)
        ref.jails = g_strdup(g_hash_table_lookup(merge->jails_packed, name));
    merge_ref(merge, &ref);
    g_free(ref.jails);
}

static void add_name(gpointer name, gpointer unused, gpointer names)
{
    (void)unused;
    if (aj_git_is_ref_name(name))
        g_hash_table_add(names, g_strdup(name));
}

static void merge_all(Merge *merge)
{
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = 0; i < merge->changes->all->len; i++) {
        const AjChange *change = merge->changes->all->pdata[i];
        const char *name = aj_path_beneath(change->path, merge->top->path);

        if (name != NULL && holds_a_ref(change))
            add_name((gpointer)name, NULL, names);
    }
    g_hash_table_foreach(merge->bases->by_name, add_name, names);
    if (merge->jails_packed != NULL) {
        g_hash_table_foreach(merge->jails_packed, add_name, names);
        g_hash_table_foreach(merge->users_packed, add_name, names);
    }

    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_keys(names), (GCompareFunc)strcmp);
    for (const GList *name = sorted; name != NULL; name = name->next)
        merge_named(merge, name->data);
    merge->bases->has_all_packed = merge->jails_packed != NULL;
}

static void edit_packed(const Merge *merge, const GString *users)
{
    gboolean is_edited = g_hash_table_size(merge->edits) > 0;

    if (!is_edited && merge->jails_packed == NULL)
        return;

    AjChange *packed = aj_changes_include(merge->changes, merge->top, "packed-refs");
    packed->conflict = NULL;
    packed->differs = is_edited;
    packed->must_keep_copy = merge->needs_jails_packed;
    if (!is_edited)
        return;
    packed->content = aj_refs_edit_packed(users, merge->edits);
    packed->after.mode = packed->before.mode != 0 ? packed->before.mode : S_IFREG | 0644;
}

/* Only a missing file counts as empty: to take an unreadable one for empty would lose its refs. */
static GString *read_packed(const AjChanges *changes, const char *top, AjSide side, GError **error)
{
    GString *text = aj_changes_read(changes, side, top, "packed-refs", AJ_REFS_MAX_BYTES);

    if (text == NULL && aj_changes_stat(changes, side, top, "packed-refs").mode == 0 &&
        (errno == ENOENT || side == AJ_AFTER))
        return g_string_new(NULL);
    if (text == NULL)
        aj_fail_errno(error, "cannot read %s%s/packed-refs",
                      side == AJ_AFTER ? "the review's " : "", top);
    return text;
}

static gboolean merge_repository(AjChanges *changes, AjChange *top, AjRefBases *bases, gint64 since,
                                 GError **error)
{
    g_autoptr(GString) users = read_packed(changes, top->path, AJ_BEFORE, error);
    g_autoptr(GString) jails = NULL;

    if (users == NULL || (aj_changes_find(changes, top->path, "packed-refs") != NULL &&
                          (jails = read_packed(changes, top->path, AJ_AFTER, error)) == NULL))
        return FALSE;

    g_autoptr(AjRefs) refs = aj_refs_new(top->path, top->path, NULL, NULL);
    g_autoptr(GHashTable) users_packed = aj_refs_parse_packed(users);
    g_autoptr(GHashTable) jails_packed = jails == NULL ? NULL : aj_refs_parse_packed(jails);
    g_autoptr(GHashTable) edits = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    Merge merge = { changes, top, bases, since, refs, users_packed, jails_packed, .edits = edits };

    merge.was_packed_in_the_run =
        aj_changes_stat(changes, AJ_BEFORE, top->path, "packed-refs").changed > since;
    merge_all(&merge);
    edit_packed(&merge, users);
    return TRUE;
}

static gboolean has_ordinary_packed(const AjChanges *changes, const AjChange *top, AjSide side)
{
    mode_t mode = aj_changes_stat(changes, side, top->path, "packed-refs").mode;

    return mode == 0 || S_ISREG(mode);
}

/* A repository that the jail has made, removed or replaced has nothing to be merged with. */
static gboolean needs_merge(const AjChanges *changes, const AjChange *top, GHashTable *ledger)
{
    if (!S_ISDIR(top->before.mode) || !S_ISDIR(top->after.mode) || top->is_replaced)
        return FALSE;

    const AjChange *refs = aj_changes_find(changes, top->path, "refs");

    if (refs == NULL ? aj_changes_find(changes, top->path, "packed-refs") == NULL &&
                           !g_hash_table_contains(ledger, top->path)
                     : !S_ISDIR(refs->before.mode) || refs->is_replaced)
        return FALSE;
    return aj_is_git_directory(top->path) && !aj_tree_has(top->path, "commondir") &&
           has_ordinary_packed(changes, top, AJ_BEFORE) &&
           has_ordinary_packed(changes, top, AJ_AFTER);
}

gboolean aj_merge_refs(AjChanges *changes, GHashTable *ledger, gint64 since, GError **error)
{
    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *top = changes->all->pdata[i];

        if (needs_merge(changes, top, ledger) &&
            !merge_repository(changes, top, aj_ref_ledger_get(ledger, top->path), since, error))
            return FALSE;
    }
    return TRUE;
}

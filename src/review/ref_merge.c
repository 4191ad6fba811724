#include "review/ref_merge.h"

#include "changes/checkouts.h"
#include "common/error.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/refs.h"
#include "git/repository.h"
#include "review/ref_ledger.h"

/* Of one repository. */
typedef struct {
    AjChanges *changes;
    AjChange *top;
    AjRefBook *book;
    AjRefs *users;
    GHashTable *users_packed;
    GHashTable *jails_packed; /* NULL where the jail sees the user's */
    gboolean was_packed_in_the_run;
    gboolean needs_jails_packed;
    GHashTable *edits; /* to the user's packed-refs */
} Merge;

typedef struct {
    const char *name;
    AjChange *file; /* NULL unless the overlay has one, or hides the user's */
    gboolean is_loose;
    char *jails;
} Ref;

static AjFileState look(const Merge *merge, const char *name)
{
    g_autofree char *path = g_build_filename(merge->top->path, name, NULL);

    return aj_changes_look(merge->changes, AJ_SIDE_USER, path);
}

static gboolean holds_a_ref(const AjChange *change)
{
    return S_ISREG(change->after.mode) || S_ISREG(change->before.mode) ||
           (change->before.mode == 0 && change->after.mode == 0);
}

/* It is packed now, and may have had a file of its own in which it moved. A reflog would tell. */
static gboolean may_have_moved_in_the_run(const Merge *merge, const Ref *ref)
{
    if (!merge->was_packed_in_the_run)
        return FALSE;

    g_autofree char *name = g_build_filename("logs", ref->name, NULL);
    const AjChange *jails = aj_changes_find(merge->changes, merge->top->path, name);
    AjFileState log = look(merge, name);

    return log.mode == 0 || (log.changed > merge->changes->review->since &&
                             (jails == NULL || log.size == 0 || !aj_change_only_appends(jails)));
}

static AjRefNote *add_note(const Merge *merge, const Ref *ref)
{
    const char *packed = g_hash_table_lookup(merge->users_packed, ref->name);
    /* What the user has packed since the jail took its copy is missing there, and not deleted. */
    gboolean is_unseen = merge->book->knows_packed ||
                         (merge->was_packed_in_the_run && ref->file == NULL && ref->jails == NULL);
    AjRefNote *note = aj_ref_book_add(merge->book, ref->name, is_unseen ? NULL : packed);

    note->is_contested = !is_unseen && g_strcmp0(packed, ref->jails) != 0 &&
                         (packed != NULL || !ref->is_loose) &&
                         may_have_moved_in_the_run(merge, ref);
    return note;
}

static AjRefNote *take_note(const Merge *merge, const Ref *ref)
{
    AjRefNote *note = g_hash_table_lookup(merge->book->notes, ref->name);
    const AjChange *file = ref->file;

    if (note == NULL)
        note = add_note(merge, ref);
    /* The user's own file is what the jail saw, unless it came into a directory that was gone. */
    if (file != NULL && !note->is_held && S_ISREG(file->before.mode) &&
        (file->conflict == NULL || !file->parent->covers || ref->is_loose)) {
        g_free(note->base);
        note->base = aj_refs_read(merge->users, ref->name);
        note->is_contested = file->conflict != NULL;
    }
    note->is_held = file != NULL;
    return note;
}

static void keep_users(const Merge *merge, const Ref *ref)
{
    if (ref->file == NULL || aj_change_is_directory(ref->file))
        return;
    ref->file->differs = FALSE;
    ref->file->conflict = NULL;
    ref->file->is_pinned =
        merge->jails_packed != NULL &&
        g_strcmp0(g_hash_table_lookup(merge->jails_packed, ref->name), ref->jails) != 0;
}

/* The user's file must go, or it would count before packed-refs. Without one, this names it. */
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

static void carry_over(Merge *merge, const Ref *ref, const char *users, gboolean is_conflict)
{
    if (ref->jails == NULL &&
        aj_checkouts_need(merge->changes->review, merge->top->path, ref->name)) {
        AjChange *change = make_removal(merge, ref);

        change->differs = TRUE;
        aj_change_leave_out(change, "stays, as another worktree has it checked out");
        return;
    }
    if (!ref->is_loose &&
        g_strcmp0(g_hash_table_lookup(merge->users_packed, ref->name), ref->jails) != 0)
        g_hash_table_insert(merge->edits, g_strdup(ref->name), g_strdup(ref->jails));

    if (!ref->is_loose && !is_conflict && !S_ISREG(look(merge, ref->name).mode)) {
        keep_users(merge, ref);
        return;
    }

    AjChange *change = ref->is_loose ? ref->file : make_removal(merge, ref);
    change->differs = TRUE;
    change->conflict = is_conflict ? describe_conflict(users) : NULL;
}

static void merge_ref(Merge *merge, const Ref *ref)
{
    AjRefNote *note = take_note(merge, ref);
    gboolean has_moved = g_strcmp0(ref->jails, note->base) != 0;
    g_autofree char *users = has_moved ? aj_refs_read(merge->users, ref->name) : NULL;

    /* Where both have come to the same, that is what later changes start from. */
    if (has_moved && g_strcmp0(ref->jails, users) == 0) {
        g_free(note->base);
        note->base = g_strdup(users);
        has_moved = FALSE;
    }
    note->is_contested &= has_moved;
    note->is_deleted = has_moved && ref->jails == NULL;
    merge->needs_jails_packed |=
        ref->jails != NULL && !ref->is_loose && (has_moved || ref->file != NULL);

    if (has_moved)
        carry_over(merge, ref, users, note->is_contested || g_strcmp0(users, note->base) != 0);
    else
        keep_users(merge, ref);
}

static void merge_named(Merge *merge, const char *name)
{
    AjChange *change = aj_changes_find(merge->changes, merge->top->path, name);
    const AjRefNote *note = g_hash_table_lookup(merge->book->notes, name);
    Ref ref = { name, change != NULL && holds_a_ref(change) ? change : NULL,
                change != NULL && S_ISREG(change->after.mode), NULL };
    g_autoptr(GString) text =
        ref.is_loose ? aj_change_read(change, AJ_SIDE_JAIL, AJ_REFS_MAX_BYTES) : NULL;
    gboolean is_odd =
        change != NULL && change->after.mode != 0 && !S_ISDIR(change->after.mode) && text == NULL;

    /* What is odd is left to the vetting. */
    if (is_odd ||
        (ref.file == NULL && merge->jails_packed == NULL && !(note != NULL && note->is_deleted))) {
        g_hash_table_remove(merge->book->notes, name);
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
    g_hash_table_foreach(merge->book->notes, add_name, names);
    if (merge->jails_packed != NULL) {
        g_hash_table_foreach(merge->jails_packed, add_name, names);
        g_hash_table_foreach(merge->users_packed, add_name, names);
    }

    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_keys(names), (GCompareFunc)strcmp);
    for (const GList *name = sorted; name != NULL; name = name->next)
        merge_named(merge, name->data);
    merge->book->knows_packed = merge->jails_packed != NULL;
}

static void settle_packed(const Merge *merge, const GString *users)
{
    gboolean is_edited = g_hash_table_size(merge->edits) > 0;

    if (!is_edited && merge->jails_packed == NULL)
        return;

    AjChange *packed = aj_changes_include(merge->changes, merge->top, "packed-refs");
    packed->conflict = NULL;
    packed->differs = is_edited;
    packed->is_pinned = merge->needs_jails_packed;
    if (!is_edited)
        return;
    packed->content = aj_refs_edit_packed(users, merge->edits);
    packed->after.mode = packed->before.mode != 0 ? packed->before.mode : S_IFREG | 0644;
}

/* Taken for empty, one that cannot be read would lose its refs. */
static GString *read_packed(const AjChanges *changes, const char *path, AjSide side, GError **error)
{
    GString *text = aj_changes_read(changes, side, path, AJ_REFS_MAX_BYTES);

    if (text == NULL && aj_changes_look(changes, side, path).mode == 0 && errno == ENOENT)
        return g_string_new(NULL);
    if (text == NULL)
        aj_fail_errno(error, "cannot read %s%s", side == AJ_SIDE_JAIL ? "the review's " : "", path);
    return text;
}

static gboolean merge_repository(AjChanges *changes, AjChange *top, AjRefBook *book, GError **error)
{
    g_autofree char *path = g_build_filename(top->path, "packed-refs", NULL);
    const AjChange *packed = g_hash_table_lookup(changes->by_path, path);
    g_autoptr(GString) users = read_packed(changes, path, AJ_SIDE_USER, error);
    g_autoptr(GString) jails = users == NULL || packed == NULL ? NULL
                               : packed->after.mode == 0
                                   ? g_string_new(NULL)
                                   : read_packed(changes, path, AJ_SIDE_JAIL, error);

    if (users == NULL || (packed != NULL && jails == NULL))
        return FALSE;

    g_autoptr(AjRefs) refs = aj_refs_new(top->path, top->path, NULL, NULL);
    g_autoptr(GHashTable) users_packed = aj_refs_parse_packed(users);
    g_autoptr(GHashTable) jails_packed = jails == NULL ? NULL : aj_refs_parse_packed(jails);
    g_autoptr(GHashTable) edits = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    Merge merge = { changes, top, book, refs, users_packed, jails_packed, .edits = edits };

    merge.was_packed_in_the_run = look(&merge, "packed-refs").changed > changes->review->since;
    merge_all(&merge);
    settle_packed(&merge, users);
    return TRUE;
}

static gboolean is_file_or_nothing(const AjChanges *changes, const char *path)
{
    for (AjSide side = AJ_SIDE_USER; side <= AJ_SIDE_JAIL; side++) {
        mode_t mode = aj_changes_look(changes, side, path).mode;

        if (mode != 0 && !S_ISREG(mode))
            return FALSE;
    }
    return TRUE;
}

/* One that the jail has made, removed or replaced has nothing to be merged with. */
static gboolean is_shared_repository(const AjChanges *changes, const AjChange *top,
                                     GHashTable *ledger)
{
    if (!S_ISDIR(top->before.mode) || !S_ISDIR(top->after.mode) || top->covers)
        return FALSE;

    const AjChange *refs = aj_changes_find(changes, top->path, "refs");
    g_autofree char *packed = g_build_filename(top->path, "packed-refs", NULL);

    if (refs == NULL ? !g_hash_table_contains(changes->by_path, packed) &&
                           !g_hash_table_contains(ledger, top->path)
                     : !S_ISDIR(refs->before.mode) || refs->covers)
        return FALSE;
    return aj_is_git_directory(top->path) && !aj_tree_has(top->path, "commondir") &&
           is_file_or_nothing(changes, packed);
}

gboolean aj_merge_refs(AjChanges *changes, GHashTable *ledger, GError **error)
{
    for (guint i = 0; i < changes->all->len; i++) {
        AjChange *top = changes->all->pdata[i];

        if (is_shared_repository(changes, top, ledger) &&
            !merge_repository(changes, top, aj_ref_ledger_open_book(ledger, top->path), error))
            return FALSE;
    }
    return TRUE;
}

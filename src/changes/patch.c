#include "changes/patch.h"

#include "common/error.h"
#include "common/text.h"
#include "git/index.h"

enum {
    LARGEST_SPELLED = 2 * 1024 * 1024,
};

static void free_text(GString *text)
{
    if (text != NULL)
        g_string_free(text, TRUE);
}

static void patch_free(gpointer data)
{
    AjPatch *patch = data;

    free_text(patch->header);
    free_text(patch->names);
    free_text(patch->before);
    free_text(patch->after);
    free_text(patch->hunks);
    g_free(patch);
}

/* Returns 0 for a type of file that git does not track. */
static guint git_mode(mode_t mode)
{
    if (S_ISREG(mode))
        return mode & S_IXUSR ? 0100755 : 0100644;
    return S_ISLNK(mode) ? 0120000 : 0;
}

static char *quote(const char *side, const char *name)
{
    g_autofree char *whole = g_strconcat(side, name, NULL);
    g_autofree char *shown = aj_text_escape(whole);

    if (strcmp(whole, shown) == 0 && strpbrk(whole, "\"\\") == NULL)
        return g_steal_pointer(&whole);

    g_autofree char *escaped = g_strescape(whole, NULL);
    return g_strdup_printf("\"%s\"", escaped);
}

static char *name_blob(const GString *content, guint mode, gsize hash_length)
{
    return mode == 0 ? g_strnfill(2 * hash_length, '0')
                     : aj_git_blob_id(content->str, content->len, hash_length);
}

static void write_header(AjPatch *patch, const char *name, const guint modes[2], gsize hash_length)
{
    g_autofree char *a = quote("a/", name);
    g_autofree char *b = quote("b/", name);
    const char *end = strchr(name, ' ') != NULL ? "\t" : "";

    g_string_printf(patch->header, "diff --git %s %s\n", a, b);
    if (modes[0] == 0 || modes[1] == 0)
        g_string_append_printf(patch->header, "%s file mode %o\n",
                               modes[0] == 0 ? "new" : "deleted", modes[0] | modes[1]);
    else if (modes[0] != modes[1])
        g_string_append_printf(patch->header, "old mode %o\nnew mode %o\n", modes[0], modes[1]);
    g_string_printf(patch->names, "--- %s%s\n+++ %s%s\n", modes[0] == 0 ? "/dev/null" : a,
                    modes[0] == 0 ? "" : end, modes[1] == 0 ? "/dev/null" : b,
                    modes[1] == 0 ? "" : end);

    if (patch->is_too_large ||
        (modes[0] != 0 && modes[1] != 0 && g_string_equal(patch->before, patch->after)))
        return;

    g_autofree char *old_id = name_blob(patch->before, modes[0], hash_length);
    g_autofree char *new_id = name_blob(patch->after, modes[1], hash_length);
    g_string_append_printf(patch->header, "index %s..%s", old_id, new_id);
    if (modes[0] == modes[1])
        g_string_append_printf(patch->header, " %o", modes[0]);
    g_string_append_c(patch->header, '\n');
}

/* Makes the hunk of an added or removed file here, which saves a request to the helper for each. */
static GString *mark_each_line(const GString *text, char mark)
{
    GString *hunk = g_string_new(NULL);
    guint count = 0;

    for (const char *line = text->str; *line != '\0'; count++) {
        gsize length = strcspn(line, "\n");

        g_string_append_c(hunk, mark);
        g_string_append_len(hunk, line, (gssize)length);
        g_string_append(hunk, line[length] == '\n' ? "\n" : "\n\\ No newline at end of file\n");
        line += length + (line[length] == '\n');
    }

    g_autofree char *head = mark == '+' ? g_strdup_printf("@@ -0,0 +1,%u @@\n", count)
                                        : g_strdup_printf("@@ -1,%u +0,0 @@\n", count);
    return g_string_prepend(hunk, count == 0 ? "" : head);
}

static gboolean has_nul(const GString *text)
{
    return strlen(text->str) != text->len;
}

static GString *spell_nuls(const GString *text)
{
    GString *spelled = g_string_new(text->str);

    for (gsize at = strlen(text->str); at < text->len; at += 1 + strlen(text->str + at + 1))
        g_string_append_printf(spelled, "\\x00%s", text->str + at + 1);
    return spelled;
}

/* The jail must not be able to hide a script or a setting from the reader by adding one NUL. */
static gboolean must_show_as_text(const AjPatch *patch, const AjChange *change)
{
    return patch->before->len + patch->after->len <= LARGEST_SPELLED &&
           (change->kind == AJ_CHANGE_WATCHED || strcmp(change->name, ".gitignore") == 0 ||
            g_str_has_prefix(patch->after->str, "#!") ||
            (patch->before->len > 0 && !has_nul(patch->before)));
}

static GString *make_hunks(const GString *old, const GString *new, AjDiffer *differ, GError **error)
{
    g_autoptr(GString) before = spell_nuls(old);
    g_autoptr(GString) after = spell_nuls(new);

    if (before->len == 0 || after->len == 0)
        return before->len == 0 ? mark_each_line(after, '+') : mark_each_line(before, '-');
    return aj_differ_compare(differ, AJ_DIFF_HUNKS, before, after, error);
}

GString *aj_patch_spell_hunks(const GString *before, const GString *after, AjDiffer *differ,
                              GError **error)
{
    gboolean is_binary =
        has_nul(before) || (has_nul(after) && before->len + after->len > LARGEST_SPELLED);

    return is_binary ? NULL : make_hunks(before, after, differ, error);
}

static gboolean find_hunks(AjPatch *patch, const AjChange *change, AjDiffer *differ, GError **error)
{
    gboolean is_same = g_string_equal(patch->before, patch->after);

    patch->has_nuls = !is_same && (has_nul(patch->before) || has_nul(patch->after));
    if (patch->is_too_large || (patch->has_nuls && !must_show_as_text(patch, change)))
        return TRUE;

    patch->hunks =
        is_same ? g_string_new(NULL) : make_hunks(patch->before, patch->after, differ, error);
    for (const char *line = patch->hunks == NULL ? NULL : patch->hunks->str; line != NULL;
         line = strchr(line, '\n')) {
        line += *line == '\n';
        patch->added += *line == '+';
        patch->removed += *line == '-';
    }
    return patch->hunks != NULL;
}

/* A running jail may have removed its file since the trees were compared. */
static gboolean skip_or_fail(GPtrArray *patches, const AjChange *change, AjSide side,
                             GError **error)
{
    if (change->saved != NULL && change->saved->error != NULL) {
        g_propagate_error(error, g_error_copy(change->saved->error));
        return FALSE;
    }
    if (side != AJ_AFTER || errno != ENOENT)
        return aj_fail_errno(error, "cannot read %s", change->path);
    g_ptr_array_remove_index(patches, patches->len - 1);
    return TRUE;
}

static gboolean add_patch(GPtrArray *patches, const AjChange *change, const guint modes[2],
                          gsize hash_length, AjDiffer *differ, GError **error)
{
    AjPatch *patch = g_new(AjPatch, 1);

    *patch = (AjPatch){
        .header = g_string_new(NULL),
        .names = g_string_new(NULL),
        .is_too_large = (modes[0] != 0 && change->before.size > AJ_DIFF_MAX_BYTES) ||
                        (modes[1] != 0 && change->after.size > AJ_DIFF_MAX_BYTES),
    };
    g_ptr_array_add(patches, patch);

    GString **sides[] = { &patch->before, &patch->after };
    for (AjSide side = AJ_BEFORE; side <= AJ_AFTER; side++) {
        if (modes[side] == 0 || patch->is_too_large)
            *sides[side] = g_string_new(NULL);
        else if ((*sides[side] = aj_change_read(change, side, AJ_DIFF_MAX_BYTES)) == NULL)
            return skip_or_fail(patches, change, side, error);
    }
    write_header(patch, change->label, modes, hash_length);
    return find_hunks(patch, change, differ, error);
}

GPtrArray *aj_patches_make(const AjChange *change, gsize hash_length, AjDiffer *differ,
                           GError **error)
{
    g_autoptr(GPtrArray) patches = g_ptr_array_new_with_free_func(patch_free);
    guint before = git_mode(change->before.mode);
    guint after = git_mode(change->after.mode);
    gboolean changes_type = before != 0 && after != 0 && S_ISLNK(before) != S_ISLNK(after);

    if (changes_type &&
        !add_patch(patches, change, (const guint[]){ before, 0 }, hash_length, differ, error))
        return NULL;
    if ((before | after) != 0 &&
        !add_patch(patches, change, (const guint[]){ changes_type ? 0 : before, after },
                   hash_length, differ, error))
        return NULL;
    return g_steal_pointer(&patches);
}

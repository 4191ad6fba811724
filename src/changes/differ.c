#include "changes/differ.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/tree.h"
#include "protocol/helper.h"
#include "protocol/request.h"

enum {
    /* The jail's objects can be made to take very long to read. */
    COMMITS_MS = 10000,
    MAX_PATCH_BYTES = 4 * AJ_DIFF_MAX_BYTES,
    MAX_COMMITS_BYTES = 64 << 20,
    MAX_FLAW_BYTES = 16 << 10,
};

struct AjDiffer {
    const AjChanges *changes;
    char *objects; /* NULL where only texts are compared */
    AjRequester helper;
};

AjDiffer *aj_differ_new(const AjChanges *changes, const char *git_directory)
{
    char *objects = git_directory == NULL ? NULL : g_build_filename(git_directory, "objects", NULL);
    AjDiffer differ = { changes, objects, { 0 } };

    return g_memdup2(&differ, sizeof differ);
}

void aj_differ_free(AjDiffer *differ)
{
    aj_request_stop(&differ->helper);
    g_free(differ->objects);
    g_free(differ);
}

static int open_objects(const AjDiffer *differ, AjSide side)
{
    if (differ->objects == NULL)
        return -1;
    if (side == AJ_BEFORE)
        return aj_tree_open(AT_FDCWD, differ->objects, O_PATH | O_DIRECTORY);

    const AjChange *objects =
        differ->changes == NULL ? NULL : aj_changes_find(differ->changes, differ->objects, NULL);
    return objects == NULL ? -1 : aj_change_open_directory(objects, side, O_PATH);
}

static gboolean start(AjDiffer *differ, GError **error)
{
    aj_autofd int users = open_objects(differ, AJ_BEFORE);
    aj_autofd int jails = open_objects(differ, AJ_AFTER);

    return aj_request_start(&differ->helper, AJ_DIFF_NAME, (int[]){ users, jails }, 2, error);
}

static GVariant *ask(AjDiffer *differ, AjRequest request, GError **error)
{
    G_GNUC_UNUSED g_autoptr(GVariant) held = g_variant_ref_sink(request.question);

    return differ->helper.pid != 0 || start(differ, error)
               ? aj_request_send(&differ->helper, &request, error)
               : NULL;
}

static GVariant *borrow_bytes(const GString *text)
{
    return g_variant_new_from_data(G_VARIANT_TYPE_BYTESTRING, text->str, text->len, TRUE, NULL,
                                   NULL);
}

static GString *copy_bytes(GVariant *bytes)
{
    return g_string_new_len(g_variant_get_data(bytes), (gssize)g_variant_get_size(bytes));
}

GString *aj_differ_compare(AjDiffer *differ, AjDiffKind kind, const GString *before,
                           const GString *after, GError **error)
{
    GVariant *sides = g_variant_new("(@ay@ay)", borrow_bytes(before), borrow_bytes(after));
    g_autoptr(GVariant) answer =
        ask(differ, (AjRequest){ kind, sides, "ay", MAX_PATCH_BYTES, -1 }, error);

    return answer == NULL ? NULL : copy_bytes(answer);
}

static GVariant *pack_strings(const GPtrArray *strings)
{
    return g_variant_new_strv((const char *const *)strings->pdata, strings->len);
}

GVariant *aj_differ_find_commits(AjDiffer *differ, const GPtrArray *old_tips, const GPtrArray *tips,
                                 GError **error)
{
    AjRequest request = { AJ_DIFF_COMMITS,
                          g_variant_new("(@as@as)", pack_strings(old_tips), pack_strings(tips)),
                          AJ_DIFF_COMMITS_TYPE, MAX_COMMITS_BYTES, COMMITS_MS };

    return ask(differ, request, error);
}

GString *aj_differ_read_blob(AjDiffer *differ, const char *id, GError **error)
{
    AjRequest request = { AJ_DIFF_BLOB, g_variant_new_bytestring(id), "may", MAX_PATCH_BYTES, -1 };
    g_autoptr(GVariant) answer = ask(differ, request, error);
    g_autoptr(GVariant) blob = answer == NULL ? NULL : g_variant_get_maybe(answer);

    return blob == NULL ? NULL : copy_bytes(blob);
}

char *aj_differ_find_flaw(AjDiffer *differ, gsize hash_length, const GPtrArray *files,
                          const GPtrArray *tips, GError **error)
{
    GVariant *news =
        g_variant_new("(u@as@as)", (guint32)hash_length, pack_strings(files), pack_strings(tips));
    g_autoptr(GVariant) answer =
        ask(differ, (AjRequest){ AJ_DIFF_FLAW, news, "ay", MAX_FLAW_BYTES, -1 }, error);

    return answer == NULL ? NULL : g_variant_dup_bytestring(answer, NULL);
}

gboolean aj_differ_find_versions(AjDiffer *differ, const GPtrArray *tips, const char *head,
                                 guint max_commits, GArray *versions, GError **error)
{
    GVariantBuilder list;

    g_variant_builder_init(&list, G_VARIANT_TYPE("a(ayuay)"));
    for (guint i = 0; i < versions->len; i++) {
        const AjGitVersion *version = &g_array_index(versions, AjGitVersion, i);

        g_variant_builder_add(&list, "(^ayu^ay)", version->path, version->mode, version->id);
    }

    GVariant *question =
        g_variant_new("(@aay^ayua(ayuay))",
                      g_variant_new_bytestring_array((const char *const *)tips->pdata, tips->len),
                      head != NULL ? head : "", max_commits, &list);
    g_autoptr(GVariant) answer = ask(
        differ, (AjRequest){ AJ_DIFF_VERSIONS, question, "ay", versions->len, COMMITS_MS }, error);

    for (gsize i = 0; answer != NULL && i < MIN(g_variant_get_size(answer), versions->len); i++)
        g_array_index(versions, AjGitVersion, i).is_found =
            ((const guint8 *)g_variant_get_data(answer))[i] != 0;
    return answer != NULL;
}

gboolean aj_differ_try(GError **error)
{
    g_autoptr(AjDiffer) differ = aj_differ_new(NULL, NULL);
    g_autoptr(GString) before = g_string_new("before\n");
    g_autoptr(GString) after = g_string_new("after\n");
    g_autoptr(GString) hunks = aj_differ_compare(differ, AJ_DIFF_HUNKS, before, after, error);

    return hunks != NULL;
}

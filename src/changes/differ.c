#include "changes/differ.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/tree.h"
#include "protocol/helper.h"
#include "protocol/request.h"

enum {
    /* Without a time limit, a FIFO among the jail's objects would block the helper for ever. */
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

    const AjChange *objects = g_hash_table_lookup(differ->changes->by_path, differ->objects);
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

GString *aj_differ_compare(AjDiffer *differ, AjDiffKind kind, const GString *before,
                           const GString *after, GError **error)
{
    GVariant *sides = g_variant_new("(@ay@ay)", borrow_bytes(before), borrow_bytes(after));
    g_autoptr(GVariant) answer =
        ask(differ, (AjRequest){ kind, sides, "ay", MAX_PATCH_BYTES, -1 }, error);

    return answer == NULL
               ? NULL
               : g_string_new_len(g_variant_get_data(answer), (gssize)g_variant_get_size(answer));
}

GVariant *aj_differ_find_commits(AjDiffer *differ, const GPtrArray *tips, GError **error)
{
    AjRequest request = { AJ_DIFF_COMMITS,
                          g_variant_new_strv((const char *const *)tips->pdata, tips->len),
                          AJ_DIFF_COMMITS_TYPE, MAX_COMMITS_BYTES, COMMITS_MS };

    return ask(differ, request, error);
}

char *aj_differ_find_flaw(AjDiffer *differ, const GPtrArray *files, const GPtrArray *tips,
                          GError **error)
{
    GVariant *news =
        g_variant_new("(@as@as)", g_variant_new_strv((const char *const *)files->pdata, files->len),
                      g_variant_new_strv((const char *const *)tips->pdata, tips->len));
    g_autoptr(GVariant) answer =
        ask(differ, (AjRequest){ AJ_DIFF_FLAW, news, "ay", MAX_FLAW_BYTES, -1 }, error);

    return answer == NULL ? NULL : g_variant_dup_bytestring(answer, NULL);
}

gboolean aj_differ_try(GError **error)
{
    g_autoptr(AjDiffer) differ = aj_differ_new(NULL, NULL);
    g_autoptr(GString) before = g_string_new("before\n");
    g_autoptr(GString) after = g_string_new("after\n");
    g_autoptr(GString) hunks = aj_differ_compare(differ, AJ_DIFF_HUNKS, before, after, error);

    return hunks != NULL;
}

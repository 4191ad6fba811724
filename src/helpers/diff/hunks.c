#include "helpers/diff/hunks.h"

#include <git2.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_patch, git_patch_free)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(git_buf, git_buf_dispose)

GVariant *aj_hunks_make(GVariant *sides, gboolean as_binary)
{
    g_autoptr(GVariant) before = g_variant_get_child_value(sides, 0);
    g_autoptr(GVariant) after = g_variant_get_child_value(sides, 1);
    gsize sizes[] = { g_variant_get_size(before), g_variant_get_size(after) };
    g_autoptr(git_patch) patch = NULL;
    g_auto(git_buf) text = { 0 };
    git_diff_options options;

    git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION);
    options.flags = as_binary ? GIT_DIFF_FORCE_BINARY | GIT_DIFF_SHOW_BINARY
                              : GIT_DIFF_FORCE_TEXT | GIT_DIFF_INDENT_HEURISTIC;
    if (git_patch_from_buffers(&patch, sizes[0] > 0 ? g_variant_get_data(before) : "", sizes[0],
                               "file", sizes[1] > 0 ? g_variant_get_data(after) : "", sizes[1],
                               "file", &options) < 0 ||
        git_patch_to_buf(&text, patch) < 0)
        return NULL;

    const char *found = strstr(text.ptr, as_binary ? "\nGIT binary patch\n" : "\n@@ ");
    gsize start = found == NULL ? text.size : (gsize)(found + 1 - text.ptr);
    return g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, text.ptr + start, text.size - start, 1);
}

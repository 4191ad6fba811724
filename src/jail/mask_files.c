#include "jail/mask_files.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "jail/builder.h"

enum {
    RUNNABLE = S_IXUSR | S_IXGRP | S_IXOTH,
    MAX_PADDED_BYTES = 64 << 10,
};

/* The text is cut or padded to `size`. A large file ends in a hole, which takes no memory. */
static gboolean write_file(int directory, const char *path, const char *text, gsize size,
                           mode_t mode)
{
    aj_autofd int made = aj_tree_make(directory, path, S_IFREG);
    aj_autofd int fd = made < 0 ? -1 : aj_tree_open(directory, path, O_WRONLY | O_TRUNC);
    gsize length = *text == '\0' ? 0 : MIN(size, MAX(strlen(text), MAX_PADDED_BYTES));
    g_autofree char *padding = g_strnfill(length, '\n');
    g_autofree char *padded = g_strconcat(text, padding, NULL);

    return fd >= 0 && aj_fd_write_all(fd, padded, length) && ftruncate(fd, (off_t)size) == 0 &&
           fchmod(fd, mode) == 0;
}

static gboolean place_shape(int staging, const AjMaskShape *shape)
{
    g_autofree char *source = aj_mount_source_name(shape->mask->path);
    g_autofree char *path = g_build_filename(source, shape->name, NULL);

    if (S_ISREG(shape->mode))
        return write_file(staging, path, *shape->name == '\0' ? shape->mask->source : "",
                          shape->size, AJ_MASK_MODE | (shape->mode & S_IXUSR ? RUNNABLE : 0));
    if (*shape->name == '\0')
        return TRUE;
    if (S_ISLNK(shape->mode))
        return shape->target == NULL || aj_tree_make_link(staging, path, shape->target);

    /* To git, an empty directory is a submodule that is not checked out. */
    aj_autofd int directory = aj_tree_make(staging, path, S_IFDIR);
    return directory >= 0;
}

gboolean aj_mask_files_place(const AjGitMasks *masks, int root, int staging, GError **error)
{
    if (masks == NULL)
        return TRUE;

    for (guint i = 0; i < masks->shapes->len; i++) {
        const AjMaskShape *shape = &g_array_index(masks->shapes, AjMaskShape, i);

        if (!place_shape(staging, shape))
            return aj_fail_errno(error, "cannot mask what git's index has in %s",
                                 shape->mask->path);
    }

    aj_autofd int directory = aj_tree_make(root, aj_path_beneath(AJ_GIT_MASKS, "/"), S_IFDIR);
    for (guint i = 0; i < masks->files->len; i++) {
        const char *text = masks->files->pdata[i];
        g_autofree char *name = g_strdup_printf("%u", i);

        if (directory < 0 || !write_file(directory, name, text, strlen(text), AJ_MASK_MODE))
            return aj_fail_errno(error, "cannot give the jail its %s", AJ_GIT_MASKS);
    }
    return TRUE;
}

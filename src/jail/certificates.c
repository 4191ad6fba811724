#include "jail/certificates.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/lookup_error.h"
#include "common/path.h"
#include "common/tree.h"
#include "host/mount.h"

static gboolean cover_java_store(AjWalls *walls, int root, int staging, const char *path,
                                 GBytes *content, GError **error)
{
    g_autofree char *name = aj_mount_source_name(path);
    g_autofree char *own_name = g_strconcat("java-", name, NULL);
    aj_autofd int fd = openat(staging, own_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
    aj_autofd int tree =
        fd < 0 || !aj_fd_write_all(fd, g_bytes_get_data(content, NULL), g_bytes_get_size(content))
            ? -1
            : aj_mount_clone(fd, MOUNT_ATTR_RDONLY);
    aj_autofd int target = tree < 0 ? -1 : aj_tree_open(root, aj_path_beneath(path, "/"), O_PATH);

    if (target < 0 || !aj_mount_attach(tree, target))
        return aj_fail_errno(error, "cannot add the keeper's certificate to %s", path);
    return aj_landlock_allow(&walls->landlock, tree, AJ_ACCESS_READ, path, error);
}

static gboolean cover_java_stores(AjWalls *walls, int root, int staging, GError **error)
{
    GHashTable *stores = walls->launch->inputs->java_stores;
    GHashTableIter each;

    if (stores == NULL)
        return TRUE;
    g_hash_table_iter_init(&each, stores);
    for (gpointer path, content; g_hash_table_iter_next(&each, &path, &content);)
        if (!cover_java_store(walls, root, staging, path, content, error))
            return FALSE;
    return TRUE;
}

static gboolean write_file(int directory, const char *path, const GString *text)
{
    aj_autofd int fd = openat(directory, aj_path_beneath(path, "/"),
                              O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);

    return fd >= 0 && aj_fd_write_all(fd, text->str, text->len);
}

static gboolean write_files(int directory, const AjRunInputs *inputs)
{
    return write_file(directory, AJ_TRUST_BUNDLE, inputs->trust_bundle) &&
           write_file(directory, AJ_TRUST_EXTRA, inputs->trust_extra);
}

/* A link is copied. Anything else is mounted, with the mounts that are beneath it. */
static gboolean carry_over(int old, const char *name, int writable, int new)
{
    char text[PATH_MAX];
    gssize length = readlinkat(old, name, text, sizeof text - 1);

    if (length >= 0) {
        text[length] = '\0';
        return symlinkat(text, writable, name) == 0;
    }

    aj_autofd int source = errno == EINVAL ? aj_tree_open(old, name, O_PATH) : -1;
    aj_autofd int tree = source < 0 ? -1 : aj_mount_clone(source, 0);
    aj_autofd int made = tree < 0 ? -1 : aj_mount_make_point(writable, name, tree);
    aj_autofd int target = made < 0 ? -1 : aj_tree_open(new, name, O_PATH);

    /* The host may be updating its certificates. */
    return target >= 0 ? aj_mount_attach(tree, target) : errno == ENOENT;
}

static gboolean cover_with_copy(int old, int writable)
{
    g_autoptr(GPtrArray) names = aj_tree_list(old);
    aj_autofd int new = names == NULL ? -1 : aj_mount_clone(writable, MOUNT_ATTR_RDONLY);

    if (new < 0 || !aj_mount_attach(new, old))
        return FALSE;
    for (guint i = 0; i < names->len; i++)
        if (!g_str_has_prefix(names->pdata[i], ".agentjail-") &&
            !carry_over(old, names->pdata[i], writable, new))
            return FALSE;
    return TRUE;
}

static int make_overlay(int old, int writable)
{
    g_autofree char *above = aj_fd_path(writable);
    g_autofree char *below = aj_fd_path(old);
    g_autofree char *layers = g_strconcat(above, ":", below, NULL);
    const char *const options[] = { "lowerdir", layers, "xino", "off", NULL };

    return aj_mount_new("overlay", AJ_MOUNT_INERT | MOUNT_ATTR_RDONLY, options);
}

/*
 * No file can be added to the host's directory, so another covers it. An overlay is much faster
 * than a copy of its hundreds of links, but the kernel refuses it if the host has a mount in there.
 */
static gboolean cover_directory(const AjRunInputs *inputs, int root, int staging)
{
    aj_autofd int old = aj_tree_open(root, aj_path_beneath(inputs->trust_directory, "/"), O_PATH);
    aj_autofd int writable = old < 0 ? -1 : aj_tree_make(staging, "certificates", S_IFDIR);

    if (writable < 0 || !write_files(writable, inputs))
        return FALSE;

    aj_autofd int overlay = make_overlay(old, writable);
    if (overlay >= 0)
        return aj_mount_attach(overlay, old);
    aj_lookup_error_note(inputs->trust_directory);
    return aj_lookup_error_check(NULL) && cover_with_copy(old, writable);
}

gboolean aj_certificates_place(AjWalls *walls, int root, int staging, GError **error)
{
    const AjRunInputs *inputs = walls->launch->inputs;

    if (inputs->trust_bundle == NULL)
        return TRUE;
    if (inputs->trust_directory == NULL ? !write_files(root, inputs)
                                        : !cover_directory(inputs, root, staging))
        return aj_fail_errno(error, "cannot give the jail the keeper's certificate");
    return cover_java_stores(walls, root, staging, error);
}

#include "store/store.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"

static const struct {
    const char *variable;
    const char *in_home;
} parts[AJ_STORE_COUNT] = {
    [AJ_STORE_CONFIG] = { "XDG_CONFIG_HOME", ".config" },
    [AJ_STORE_DATA] = { "XDG_DATA_HOME", ".local/share" },
    [AJ_STORE_STATE] = { "XDG_STATE_HOME", ".local/state" },
    [AJ_STORE_CACHE] = { "XDG_CACHE_HOME", ".cache" },
    [AJ_STORE_RUNTIME] = { "XDG_RUNTIME_DIR", NULL },
};

void aj_store_init(AjStore *store, const char *home, char **environment)
{
    *store = (AjStore){ 0 };
    for (AjStorePart part = 0; part < AJ_STORE_COUNT; part++) {
        const char *base = g_environ_getenv(environment, parts[part].variable);
        /* After su(1), XDG_RUNTIME_DIR may still be the other user's. */
        gboolean usable =
            base != NULL && *base == '/' && (part != AJ_STORE_RUNTIME || access(base, W_OK) == 0);

        if (usable)
            store->paths[part] = g_build_filename(base, "agentjail", NULL);
        else if (parts[part].in_home != NULL)
            store->paths[part] = g_build_filename(home, parts[part].in_home, "agentjail", NULL);
        else
            store->paths[part] = g_build_filename(store->paths[AJ_STORE_STATE], "runtime", NULL);
    }
}

void aj_store_clear(AjStore *store)
{
    for (AjStorePart part = 0; part < AJ_STORE_COUNT; part++)
        g_clear_pointer(&store->paths[part], g_free);
}

static gboolean make_directory(const char *path, AjStorePart part, GError **error)
{
    if (g_mkdir_with_parents(path, S_IRWXU) == 0)
        return TRUE;
    aj_fail_errno(error, "cannot create %s", path);
    aj_error_add_cure(error, "make room for it, or point %s elsewhere", parts[part].variable);
    return FALSE;
}

gboolean aj_store_create(const AjStore *store, GError **error)
{
    for (AjStorePart part = 0; part < AJ_STORE_COUNT; part++)
        if (!make_directory(store->paths[part], part, error))
            return FALSE;
    return TRUE;
}

char *aj_store_make(const AjStore *store, AjStorePart part, const char *relative, GError **error)
{
    g_autofree char *path = g_build_filename(store->paths[part], relative, NULL);
    char real[PATH_MAX];

    if (!make_directory(path, part, error))
        return NULL;
    if (realpath(path, real) != NULL)
        return g_strdup(real);
    aj_fail_errno(error, "cannot find %s", path);
    return NULL;
}

int aj_store_lock(const AjStore *store)
{
    aj_autofd int fd = open(store->paths[AJ_STORE_DATA], O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) == 0 ? aj_fd_steal(&fd) : -1;
}

char *aj_store_name_for_path(const char *path)
{
    g_autofree char *base = g_path_get_basename(path);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, path, -1);

    g_strcanon(base, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-_", '_');
    return g_strdup_printf("%.40s-%.24s", base, digest);
}

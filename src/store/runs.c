#include "store/runs.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/json.h"
#include "common/tree.h"

char *aj_run_new_id(void)
{
    guint64 bits;

    if (getrandom(&bits, sizeof bits, 0) != sizeof bits)
        bits = (guint64)g_random_int() << 32 | g_random_int();
    return g_strdup_printf("%012" G_GINT64_MODIFIER "x", bits >> 16);
}

char *aj_run_directory(const AjStore *store, const char *id)
{
    return g_build_filename(store->paths[AJ_STORE_STATE], "runs", id, NULL);
}

char *aj_run_log_path(const AjStore *store, const char *id)
{
    return g_build_filename(store->paths[AJ_STORE_STATE], "runs", id, "audit.jsonl", NULL);
}

char *aj_run_left_path(const AjStore *store, const char *id)
{
    return g_build_filename(store->paths[AJ_STORE_STATE], "runs", id, "left", NULL);
}

int aj_run_create_log(const AjStore *store, const char *id, GError **error)
{
    g_autofree char *relative = g_build_filename("runs", id, NULL);
    g_autofree char *directory = aj_store_make(store, AJ_STORE_STATE, relative, error);
    if (directory == NULL)
        return -1;

    g_autofree char *path = aj_run_log_path(store, id);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        aj_fail_errno(error, "cannot create %s", path);
    return fd;
}

GPtrArray *aj_run_list(const AjStore *store)
{
    g_autofree char *path = g_build_filename(store->paths[AJ_STORE_STATE], "runs", NULL);
    aj_autofd int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    GPtrArray *ids = directory < 0 ? NULL : aj_tree_list(directory);

    return ids != NULL ? ids : g_ptr_array_new();
}

GHashTable *aj_run_read_start(const AjStore *store, const char *id)
{
    g_autofree char *path = aj_run_log_path(store, id);
    aj_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
    char head[4 * PATH_MAX];
    gssize length = fd < 0 ? -1 : read(fd, head, sizeof head - 1);

    head[MAX(length, 0)] = '\0';
    head[strcspn(head, "\n")] = '\0';
    return aj_json_parse_flat(head);
}

GHashTable *aj_run_read_exit(const AjStore *store, const char *id)
{
    g_autofree char *path = aj_run_log_path(store, id);
    aj_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
    char tail[256] = "";
    off_t start = fd < 0 ? -1 : lseek(fd, 0, SEEK_END) - (off_t)sizeof tail + 1;

    if (fd < 0 || pread(fd, tail, sizeof tail - 1, MAX(start, 0)) < 0)
        return NULL;

    const char *line = strrchr(g_strchomp(tail), '\n');
    g_autoptr(GHashTable) members = line == NULL ? NULL : aj_json_parse_flat(line + 1);
    return members != NULL && g_strcmp0(g_hash_table_lookup(members, "event"), "exit") == 0
               ? g_steal_pointer(&members)
               : NULL;
}

static int lock_record(const AjStore *store, const char *id, int operation)
{
    g_autofree char *path = aj_run_directory(store, id);
    aj_autofd int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    /* On NFS a directory may take no lock. Nobody waits for it then. */
    if (fd >= 0)
        TEMP_FAILURE_RETRY(flock(fd, operation));
    return aj_fd_steal(&fd);
}

gboolean aj_run_hold(const AjStore *store, const char *id)
{
    return lock_record(store, id, LOCK_EX) >= 0;
}

void aj_run_await_release(const AjStore *store, const char *id)
{
    aj_fd_clear(&(int){ lock_record(store, id, LOCK_SH) });
}

#include "store/runs.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/json.h"
#include "common/tree.h"
#include "store/output_record.h"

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

enum {
    FILE_BYTES = 1024 * 1024,
};

struct AjOutputRecord {
    char *path;
    char *old_path;
    int fd;
    gsize length;
};

AjOutputRecord *aj_output_record_new(const AjStore *store, const char *run)
{
    g_autofree char *directory = aj_run_directory(store, run);
    AjOutputRecord record = { g_build_filename(directory, "output", NULL),
                              g_build_filename(directory, "output.old", NULL), -1, 0 };

    return g_memdup2(&record, sizeof record);
}

void aj_output_record_free(AjOutputRecord *record)
{
    aj_fd_clear(&record->fd);
    g_free(record->path);
    g_free(record->old_path);
    g_free(record);
}

gboolean aj_output_record_append(AjOutputRecord *record, const GString *output)
{
    if (record->length >= FILE_BYTES) {
        /* A rename over another file would make ext4 write this one to the disk at once. */
        unlink(record->old_path);
        if (rename(record->path, record->old_path) < 0 && errno != ENOENT)
            return FALSE;
        aj_fd_clear(&record->fd);
        record->length = 0;
    }
    if (record->fd < 0)
        record->fd =
            open(record->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
    record->length += output->len;
    return record->fd >= 0 && aj_fd_write_all(record->fd, output->str, output->len);
}

static void append_file(GString *output, int fd)
{
    g_autoptr(GString) text = fd < 0 ? NULL : aj_fd_read_all(fd, (gsize)2 * FILE_BYTES);

    if (text != NULL)
        g_string_append_len(output, text->str, (gssize)text->len);
}

GString *aj_output_record_read(const AjStore *store, const char *run, gsize limit)
{
    AjOutputRecord *record = aj_output_record_new(store, run);
    aj_autofd int newer = open(record->path, O_RDONLY | O_CLOEXEC);
    aj_autofd int older = open(record->old_path, O_RDONLY | O_CLOEXEC);
    GString *output = g_string_new(NULL);

    /* If the files have moved on since the first was opened, the second is not older than it. */
    if (newer < 0 || aj_tree_still_names(AT_FDCWD, record->path, newer))
        append_file(output, older);
    append_file(output, newer);
    aj_output_record_free(record);
    if (output->len <= limit)
        return output;

    /* The cut must not fall inside a character or a code. */
    gsize start = output->len - limit;
    gsize rest = strcspn(output->str + start, "\033\n");
    return g_string_erase(output, 0, (gssize)(start + (rest < limit ? rest : 0)));
}

void aj_output_record_remove(const AjStore *store, const char *run)
{
    AjOutputRecord *record = aj_output_record_new(store, run);

    unlink(record->path);
    unlink(record->old_path);
    aj_output_record_free(record);
}

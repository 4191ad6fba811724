#include "store/output_record.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/tree.h"
#include "store/runs.h"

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

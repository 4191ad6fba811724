#include "store/places.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/json.h"
#include "common/path.h"
#include "common/tree.h"

enum {
    PLACE_FORMAT = 1,
};

static char *record_name(const char *path)
{
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, path, -1);
}

static gint64 recorded_at(const AjStore *store, const char *kind, const char *path)
{
    g_autofree char *name = record_name(path);
    g_autofree char *record = g_build_filename(store->paths[AJ_STORE_DATA], kind, name, NULL);
    struct stat status;

    /* A jail without namespaces can change a record's mode and mtime, but not its birth time. */
    if (stat(record, &status) < 0)
        return errno == ENOENT || errno == ENOTDIR ? AJ_NEVER : 0;

    gint64 birth = aj_tree_birth(record);
    return MIN(birth, aj_nanoseconds(&status.st_mtim));
}

gint64 aj_places_recorded_at(const AjStore *store, const char *path)
{
    return recorded_at(store, "places", path);
}

gboolean aj_places_was_untracked(const AjStore *store, const char *path)
{
    return recorded_at(store, "untracked", path) != AJ_NEVER;
}

gint64 aj_places_writable_since(const AjStore *store, const char *path)
{
    g_autofree char *each = g_strdup(path);
    gint64 earliest = AJ_NEVER;

    for (; strcmp(each, "/") != 0; aj_path_pop(each)) {
        gint64 recorded = aj_places_recorded_at(store, each);

        earliest = MIN(earliest, recorded);
    }
    return earliest;
}

static gboolean add_record(const AjStore *store, const char *kind, const char *path, GError **error)
{
    if (recorded_at(store, kind, path) != AJ_NEVER)
        return TRUE;

    g_autofree char *directory_path = aj_store_make(store, AJ_STORE_DATA, kind, error);
    if (directory_path == NULL)
        return FALSE;

    aj_autofd int directory = open(directory_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autofree char *name = record_name(path);
    g_autoptr(GString) record = g_string_new(NULL);

    aj_json_open(record, NULL, '{');
    aj_json_number(record, "format", PLACE_FORMAT);
    aj_json_string(record, "path", path);
    aj_json_close(record, '}');
    g_string_append_c(record, '\n');
    return aj_tree_write(directory, name, record) ||
           aj_fail_errno(error, "cannot write in %s", directory_path);
}

gboolean aj_places_record(const AjStore *store, const char *path, GError **error)
{
    return add_record(store, "places", path, error);
}

gboolean aj_places_record_untracked(const AjStore *store, const char *path, GError **error)
{
    return add_record(store, "untracked", path, error);
}

gboolean aj_places_claim_notice(const AjStore *store, const char *notice)
{
    return recorded_at(store, "told", notice) == AJ_NEVER &&
           add_record(store, "told", notice, NULL);
}

#include "store/places.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/json.h"
#include "common/lookup_error.h"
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
    if (stat(record, &status) < 0) {
        aj_lookup_error_note(record);
        return errno == ENOENT || errno == ENOTDIR ? AJ_NEVER : 0;
    }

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

char *aj_places_identify(const char *path)
{
    aj_autofd int fd = aj_tree_open(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    struct statx status;

    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status) < 0 ||
        !(status.stx_mask & STATX_BTIME) || status.stx_btime.tv_sec == 0)
        return g_strdup("");
    /* The device's number is left out, since it can change at each boot. */
    return g_strdup_printf("%llu %lld.%09u", status.stx_ino, status.stx_btime.tv_sec,
                           status.stx_btime.tv_nsec);
}

gint64 aj_places_directory_recorded_at(const AjStore *store, const char *path)
{
    g_autofree char *identity = aj_places_identify(path);
    gint64 by_path = aj_places_recorded_at(store, path);

    if (*identity == '\0' || by_path == 0)
        return by_path;

    gint64 by_identity = recorded_at(store, "directories", identity);
    return aj_tree_birth(path) > by_path ? by_identity : MIN(by_path, by_identity);
}

gboolean aj_places_carry(const AjStore *store, const char *from, const char *to, GError **error)
{
    g_autofree char *path = g_build_filename(store->paths[AJ_STORE_DATA], "places", NULL);
    aj_autofd int places = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autofree char *old = record_name(from);
    g_autofree char *new = record_name(to);

    /* A hard link keeps the times, which are the record. */
    return aj_places_recorded_at(store, from) >= aj_places_recorded_at(store, to) ||
           ((unlinkat(places, new, 0) == 0 || errno == ENOENT) &&
            linkat(places, old, places, new, 0) == 0) ||
           aj_fail_errno(error, "cannot write in %s", path);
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
    g_autofree char *identity = aj_places_identify(path);

    return add_record(store, "places", path, error) &&
           (*identity == '\0' || add_record(store, "directories", identity, error));
}

gboolean aj_places_record_untracked(const AjStore *store, const char *path, GError **error)
{
    return add_record(store, "untracked", path, error);
}

gboolean aj_places_record_borrowed(const AjStore *store, const char *record, GError **error)
{
    return add_record(store, "borrowed", record, error);
}

gboolean aj_places_was_borrowed(const AjStore *store, const char *record)
{
    gint64 time = recorded_at(store, "borrowed", record);

    return time != AJ_NEVER && time != 0;
}

gboolean aj_places_claim_notice(const AjStore *store, const char *notice)
{
    return recorded_at(store, "told", notice) == AJ_NEVER &&
           add_record(store, "told", notice, NULL);
}

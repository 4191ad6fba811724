#include "plan/glob.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/lookup_error.h"
#include "common/path.h"
#include "common/tree.h"

enum {
    MAX_MATCHES = 10000,
    MAX_ENTRIES = 500000,
};

typedef struct {
    AjGlobPurpose purpose;
    guint entries_seen;
    GPtrArray *matches;
} Search;

static gboolean search_from(Search *search, const char *path, char **parts, GError **error);

/* The name that `part` spells when it is taken literally. */
static char *unescape(const char *part, gboolean *has_wildcard)
{
    GString *name = g_string_new(NULL);

    *has_wildcard = FALSE;
    for (; *part != '\0'; part++) {
        if (part[0] == '\\' && part[1] != '\0')
            part++;
        else if (strchr("*?[", *part) != NULL)
            *has_wildcard = TRUE;
        g_string_append_c(name, *part);
    }
    return g_string_free(name, FALSE);
}

static GPtrArray *list(Search *search, const char *path, GError **error)
{
    aj_autofd int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GPtrArray) names = directory < 0 ? NULL : aj_tree_list(directory);
    int failure = errno;
    struct stat status;

    if (names != NULL) {
        search->entries_seen += names->len;
        if (search->entries_seen <= MAX_ENTRIES)
            return g_steal_pointer(&names);
        aj_fail(error, "the glob looks at more than the limit of 500,000 entries; narrow it");
        return NULL;
    }

    aj_lookup_error_note(path);

    /* An earlier jail may have made it unreadable, so that nothing in it would be masked. */
    g_autofree char *closed = g_strdup(path);
    while (failure == EACCES && stat(closed, &status) < 0 && aj_path_pop(closed))
        continue;
    if (search->purpose != AJ_GLOB_WIDENS && failure != ENOENT && failure != ENOTDIR &&
        stat(closed, &status) == 0 && status.st_uid == getuid()) {
        aj_error_set(error, failure, "cannot look into %s", closed);
        aj_error_add_cure(error, "run chmod u+rx on it");
        return NULL;
    }
    return g_ptr_array_new();
}

static gboolean is_plain_directory(const char *path)
{
    struct stat status;

    if (lstat(path, &status) == 0)
        return S_ISDIR(status.st_mode);
    aj_lookup_error_note(path);
    return FALSE;
}

static gboolean search_entries(Search *search, const char *path, const char *literal, char **parts,
                               GError **error)
{
    gboolean recursive = strcmp(*parts, "**") == 0;
    g_autoptr(GPtrArray) names = list(search, path, error);

    if (names == NULL || (recursive && !search_from(search, path, parts + 1, error)))
        return FALSE;

    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];

        if (fnmatch(*parts, name, search->purpose == AJ_GLOB_HIDES ? 0 : FNM_PERIOD) != 0 &&
            strcmp(name, literal) != 0)
            continue;

        g_autofree char *child = g_build_filename(path, name, NULL);
        if (recursive && !is_plain_directory(child))
            continue;
        /* Nothing lies beneath a file, and a `protect` rule would make the file read-only. */
        if (parts[1] != NULL && strcmp(parts[1], "**") != 0 &&
            g_file_test(child, G_FILE_TEST_IS_REGULAR))
            continue;
        if (!search_from(search, child, recursive ? parts : parts + 1, error))
            return FALSE;
    }
    return TRUE;
}

static gboolean add_match(Search *search, const char *path, GError **error)
{
    struct stat status;

    if (search->entries_seen > 0 && lstat(path, &status) < 0 && errno == ENOENT)
        return TRUE;
    if (search->matches->len == MAX_MATCHES)
        return aj_fail(error,
                       "the glob has more than the limit of 10,000 matches; name a directory");
    g_ptr_array_add(search->matches, g_strdup(path));
    return TRUE;
}

static gboolean search_from(Search *search, const char *path, char **parts, GError **error)
{
    /* A directory covers all that is in it, so a final ** has nothing to add. */
    if (*parts == NULL || (strcmp(*parts, "**") == 0 && parts[1] == NULL))
        return add_match(search, path, error);

    gboolean has_wildcard;
    g_autofree char *literal = unescape(*parts, &has_wildcard);
    g_autofree char *child = g_build_filename(path, literal, NULL);

    if (!has_wildcard || (search->purpose == AJ_GLOB_WIDENS && access(child, F_OK) == 0))
        return search_from(search, child, parts + 1, error);
    return search_entries(search, path, literal, parts, error);
}

GPtrArray *aj_glob_expand(const char *pattern, AjGlobPurpose purpose, GError **error)
{
    g_autoptr(GPtrArray) matches = g_ptr_array_new_with_free_func(g_free);

    if (strpbrk(pattern, "*?[\\") == NULL) {
        g_ptr_array_add(matches, g_strdup(pattern));
        return g_steal_pointer(&matches);
    }

    g_auto(GStrv) parts = g_strsplit(pattern + 1, "/", -1);
    Search search = { .purpose = purpose, .matches = matches };
    return search_from(&search, "/", parts, error) ? g_steal_pointer(&matches) : NULL;
}

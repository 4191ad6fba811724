#include "git/tracked.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/tree.h"
#include "git/repository.h"
#include "protocol/parse_client.h"

enum {
    MAX_PATH_BYTES = 64 << 20, /* of all paths together, since a jail may have made them up */
};

typedef struct {
    GHashTable *paths;
    gsize bytes;
} Found;

static gboolean add_with_parents(Found *found, char *path)
{
    while (found->bytes < MAX_PATH_BYTES && g_hash_table_add(found->paths, g_strdup(path))) {
        char *slash = strrchr(path, '/');

        found->bytes += strlen(path);
        if (slash == NULL)
            break;
        *slash = '\0';
    }
    return found->bytes < MAX_PATH_BYTES;
}

static gboolean read_index(Found *found, int fd, const char *hash_length, const char *file)
{
    g_autofree char *window = g_malloc(AJ_PARSE_INDEX_WINDOW);
    g_autofree char *position = g_strdup("");
    off_t offset = 0;

    do {
        const char *const arguments[] = { hash_length, file, position, NULL };
        gssize length = pread(fd, window, AJ_PARSE_INDEX_WINDOW, offset);
        g_auto(GStrv) answer =
            length < 0 ? NULL : aj_parse(AJ_PARSE_INDEX_DIRECTORIES, window, length, arguments);
        gint64 used;

        if (answer == NULL || g_strv_length(answer) < 2 ||
            !g_ascii_string_to_signed(answer[0], 10, 1, MAX(length, 1), &used, NULL))
            return FALSE;
        for (char **path = answer + 2; *path != NULL; path++)
            if (!add_with_parents(found, *path))
                return FALSE;
        g_free(position);
        position = g_strdup(answer[1]);
        offset += used;
    } while (*position != '\0');
    return TRUE;
}

GHashTable *aj_tracked_directories(const char *git_directory, const char *file)
{
    g_autofree char *hash_length = g_strdup_printf("%zu", aj_repository_hash_length(git_directory));
    g_autoptr(GHashTable) paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    aj_autofd int directory = aj_tree_open(AT_FDCWD, git_directory, O_PATH);
    g_autoptr(GPtrArray) names = aj_tree_list(directory);
    Found found = { paths, 0 };

    for (guint i = 0; names != NULL && i < names->len; i++) {
        const char *name = names->pdata[i];

        /* A split index has most of its entries in a shared part. An old one can only add paths. */
        if (strcmp(name, "index") != 0 && !g_str_has_prefix(name, "sharedindex."))
            continue;

        aj_autofd int fd = aj_tree_open_file(directory, name);
        if (fd < 0 || !read_index(&found, fd, hash_length, file))
            return NULL;
    }
    return names == NULL ? NULL : g_steal_pointer(&paths);
}

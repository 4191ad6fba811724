#include "common/path.h"

#include <fnmatch.h>

#include <string.h>

const char *aj_path_beneath(const char *path, const char *directory)
{
    gsize length = strlen(directory);

    if (strncmp(path, directory, length) != 0)
        return NULL;
    if (length == 1 || path[length] == '\0')
        return path + length;
    return path[length] == '/' ? path + length + 1 : NULL;
}

const char *aj_path_shorten(const char *path, const char *directory)
{
    const char *name = aj_path_beneath(path, directory);

    return name != NULL && *name != '\0' ? name : path;
}

gboolean aj_path_pop(char *path)
{
    char *slash = strrchr(path, '/');

    if (slash == NULL || strcmp(path, "/") == 0)
        return FALSE;
    slash[slash == path ? 1 : 0] = '\0';
    return TRUE;
}

gpointer aj_path_lookup_deepest(GHashTable *by_path, const char *path)
{
    g_autofree char *ancestor = g_strdup(path);

    do {
        gpointer value = g_hash_table_lookup(by_path, ancestor);

        if (value != NULL)
            return value;
    } while (aj_path_pop(ancestor));
    return NULL;
}

gboolean aj_path_matches(const char *path, const char *glob)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    g_auto(GStrv) parts = g_strsplit(glob, "/", -1);
    char **part = parts;
    /* Matching backtracks only to the latest "**", which bounds the work. */
    char **after_stars = NULL;
    char **resumed = NULL;

    for (char **name = names; *name != NULL;) {
        if (g_strcmp0(*part, "**") == 0) {
            after_stars = ++part;
            resumed = name;
        } else if (*part != NULL && fnmatch(*part, *name, 0) == 0) {
            part++;
            name++;
        } else if (after_stars != NULL) {
            part = after_stars;
            name = ++resumed;
        } else {
            return FALSE;
        }
    }
    while (g_strcmp0(*part, "**") == 0)
        part++;
    return *part == NULL;
}

int aj_path_find_above(const GPtrArray *directories, const char *path)
{
    for (guint i = 0; i < directories->len; i++)
        if (aj_path_beneath(path, directories->pdata[i]) != NULL)
            return (int)i;
    return -1;
}

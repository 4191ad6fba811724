#include "plan/ancestors.h"

#include "common/path.h"

gboolean aj_is_tool_directory(const AjFileMap *map, const AjPolicy *policy, const char *path)
{
    if (strrchr(path, '/')[1] == '.')
        return TRUE;

    g_auto(GStrv) globs = aj_setting_split(aj_policy_setting(policy, AJ_SETTING_TOOL_DIRECTORIES));
    const char *in_home = aj_path_beneath(path, map->home);

    for (char **glob = globs; *glob != NULL; glob++)
        if (g_str_has_prefix(*glob, "~/") ? in_home != NULL && aj_path_matches(in_home, *glob + 2)
                                          : aj_path_matches(path, *glob))
            return TRUE;
    return FALSE;
}

static gboolean is_among_host_files(const AjFileMap *map, const AjGrant *grant)
{
    g_autofree char *parent = g_path_get_dirname(grant->place.real);
    g_autofree char *named_parent = g_path_get_dirname(grant->named);

    return aj_grant_shows_host(aj_file_map_lookup(map, parent)) &&
           (grant->mask_only || aj_grant_shows_host(aj_file_map_lookup(map, named_parent)));
}

gboolean aj_holds_a_copy(const AjFileMap *map, const char *directory)
{
    for (guint i = 0; i < map->candidates->len; i++) {
        const AjGrant *grant = map->candidates->pdata[i];

        if (aj_verdict_copies(grant->verdict) && !is_among_host_files(map, grant) &&
            (aj_path_beneath(grant->named, directory) != NULL ||
             aj_path_beneath(grant->place.real, directory) != NULL))
            return TRUE;
    }
    return FALSE;
}

/* Returns the part of a real path beneath the home, /tmp or /var/tmp, if that is what holds it. */
static const char *find_private_part(const AjFileMap *map, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    const AjGrant *around = aj_file_map_lookup(map, parent);

    if (around == NULL || around->verdict != AJ_VERDICT_PRIVATE ||
        (strcmp(around->place.real, map->home) != 0 &&
         (around->scratch == NULL || !g_str_has_suffix(around->scratch, "tmp"))))
        return NULL;
    return aj_path_beneath(path, around->place.real);
}

/* Nothing beneath a dot directory is sealed, since tools write at any depth in ~/.local. */
static void seal_above(const AjFileMap *map, const AjPolicy *policy, const char *path,
                       GHashTable *sealed)
{
    const char *name = find_private_part(map, path);

    for (const char *end; name != NULL && *name != '.' && (end = strchr(name, '/')) != NULL;
         name = end + 1) {
        g_autofree char *directory = g_strndup(path, end - path);

        /* Programs save a copied file by renaming, which needs a writable directory. */
        if (!aj_is_tool_directory(map, policy, directory) && !aj_holds_a_copy(map, directory)) {
            g_hash_table_add(sealed, g_steal_pointer(&directory));
            return;
        }
    }
}

GHashTable *aj_ancestors_find_sealed(const AjFileMap *map, const AjPolicy *policy)
{
    GHashTable *sealed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    GHashTableIter winners;
    gpointer value;

    g_hash_table_iter_init(&winners, map->winners);
    while (g_hash_table_iter_next(&winners, NULL, &value)) {
        const AjGrant *grant = value;

        if (aj_grant_shows_host(grant) || grant->seals)
            seal_above(map, policy, grant->place.real, sealed);
    }
    return sealed;
}

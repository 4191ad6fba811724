#include "git/control_files.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/lookup_error.h"
#include "common/path.h"
#include "common/tree.h"
#include "git/config.h"

enum {
    MAX_CONFIGS = 64,
};

typedef struct {
    const char *checkout;
    GPtrArray *paths;
    guint configs;
} Search;

static void add_if_inside(GPtrArray *paths, const char *checkout, const char *path)
{
    const char *name = path == NULL ? NULL : aj_path_beneath(path, checkout);

    if (name != NULL && *name != '\0')
        g_ptr_array_add(paths, g_strdup(path));
}

/* Gives the path as git spells it out. */
static char *add_named(const Search *search, const char *base, const char *value)
{
    gboolean is_in_home = g_str_has_prefix(value, "~/");
    char *spelled = g_build_filename(is_in_home      ? g_get_home_dir()
                                     : *value == '/' ? "/"
                                                     : base,
                                     value + is_in_home, NULL);
    g_autofree char *path = g_canonicalize_filename(spelled, NULL);
    g_autofree char *real = aj_git_resolve("/", spelled);

    add_if_inside(search->paths, search->checkout, path);
    add_if_inside(search->paths, search->checkout, g_strcmp0(real, path) != 0 ? real : NULL);
    return spelled;
}

/* Every value counts, and every include whatever its condition: a checkout can change which holds.
 */
static void read_config(Search *search, const char *path)
{
    g_autofree char *real = search->configs++ < MAX_CONFIGS ? aj_git_resolve("/", path) : NULL;
    g_autoptr(GHashTable) config = real == NULL ? NULL : aj_git_config_load(real);
    g_autofree char *directory = g_path_get_dirname(path);
    GHashTableIter each;
    gpointer key;
    gpointer values;

    if (config == NULL)
        return;
    g_hash_table_iter_init(&each, config);
    while (g_hash_table_iter_next(&each, &key, &values)) {
        gboolean is_include = g_str_has_prefix(key, "include") && g_str_has_suffix(key, ".path");

        if (!is_include && strcmp(key, "core.hookspath") != 0)
            continue;
        for (char **value = values; *value != NULL; value++) {
            g_autofree char *named =
                add_named(search, is_include ? directory : search->checkout, *value);

            if (is_include)
                read_config(search, named);
        }
    }
}

static void add_targets_of_hooks(GPtrArray *paths, const char *checkout, const char *common)
{
    g_autofree char *hooks = g_build_filename(common, "hooks", NULL);
    aj_autofd int directory = open(hooks, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GPtrArray) names = directory < 0 ? NULL : aj_tree_list(directory);

    if (names == NULL)
        aj_lookup_error_note(hooks);
    for (guint i = 0; names != NULL && i < names->len; i++) {
        const char *name = names->pdata[i];
        g_autofree char *target =
            g_str_has_suffix(name, ".sample") ? NULL : aj_git_resolve(hooks, name);

        if (target != NULL && aj_path_beneath(target, common) == NULL)
            add_if_inside(paths, checkout, target);
    }
}

void aj_control_files_find(const AjRepository *repository, const char *checkout, GPtrArray *paths)
{
    const char *const configs[][2] = {
        { repository->common_directory, "config" },
        { repository->git_directory, "config.worktree" },
        { g_get_home_dir(), ".gitconfig" },
        { g_get_user_config_dir(), "git/config" },
    };

    if (repository->common_directory == NULL)
        return;
    for (gsize i = 0; i < G_N_ELEMENTS(configs); i++) {
        g_autofree char *path = g_build_filename(configs[i][0], configs[i][1], NULL);

        read_config(&(Search){ checkout, paths, 0 }, path);
    }
    add_targets_of_hooks(paths, checkout, repository->common_directory);
}

#include "plan/command.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "policy/expand.h"

enum {
    MAX_INTERPRETERS = 4,
};

static const char reason[] = "the command's installation";

typedef struct {
    AjFileMap *map;
    const AjContext *context;
    const char *search_path;
} Finder;

GStrv aj_command_from_policy(const AjPolicy *policy, GError **error)
{
    const AjRule *rule = aj_policy_setting(policy, AJ_SETTING_COMMAND);
    g_autoptr(GStrvBuilder) command = g_strv_builder_new();
    g_auto(GStrv) words = NULL;

    if (!g_shell_parse_argv(rule->value, NULL, &words, error))
        return NULL;
    for (char **word = words; *word != NULL; word++) {
        g_autofree char *expanded = NULL;

        if (!aj_expand(*word, policy->context, AJ_EXPAND_KEEP_UNSET, &expanded, error))
            return NULL;
        g_strv_builder_add(command, expanded);
    }
    return g_strv_builder_end(command);
}

static char *in_directory(const Finder *finder, const char *directory, const char *name)
{
    const char *start = *directory == '/' ? "/" : finder->context->directory;

    return g_build_filename(start, directory, name, NULL);
}

static gboolean is_runnable(const Finder *finder, const char *path)
{
    if (access(path, X_OK) < 0)
        return FALSE;

    g_auto(AjResolved) place = { 0 };
    aj_resolve(finder->map->resolver, path, &place);

    const AjGrant *grant = aj_file_map_lookup(finder->map, place.real);
    return place.exists && S_ISREG(place.status.st_mode) &&
           (grant == NULL || grant->verdict != AJ_VERDICT_HIDE);
}

static char *find(const Finder *finder, const char *name)
{
    if (strchr(name, '/') != NULL) {
        g_autofree char *path = in_directory(finder, name, NULL);

        return is_runnable(finder, path) ? g_steal_pointer(&path) : NULL;
    }

    g_auto(GStrv) directories = g_strsplit(finder->search_path, ":", -1);
    for (char **directory = directories; *directory != NULL; directory++) {
        g_autofree char *path = in_directory(finder, *directory, name);

        if (is_runnable(finder, path))
            return g_steal_pointer(&path);
    }
    return NULL;
}

static gboolean has_entry(const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);

    return access(path, F_OK) == 0;
}

static void offer_directory(const Finder *finder, const char *directory)
{
    gboolean is_users_own = aj_path_beneath(finder->map->home, directory) != NULL ||
                            aj_path_beneath(finder->context->project, directory) != NULL ||
                            has_entry(directory, ".git");

    if (!is_users_own)
        aj_file_map_offer(finder->map, directory, reason);
}

/*
 * For PREFIX/bin/NAME, grants PREFIX if it is a Python environment or a version manager's release.
 */
static void offer_prefix(const Finder *finder, const char *file)
{
    g_autofree char *prefix = g_path_get_dirname(file);

    if (!g_str_has_suffix(prefix, "/bin") || !aj_path_pop(prefix))
        return;

    /* In the home, releases lie under a dot-directory. Any other app-1.2 is the user's work. */
    const char *name = strrchr(prefix, '/') + 1;
    const char *in_home = aj_path_beneath(prefix, finder->map->home);
    gboolean is_release = (in_home == NULL || *in_home == '.') &&
                          g_regex_match_simple("\\d\\.\\d", name, G_REGEX_RAW, 0) &&
                          has_entry(prefix, "lib");

    if (is_release || has_entry(prefix, "pyvenv.cfg"))
        offer_directory(finder, prefix);
}

/* Grants the outermost node_modules, since a package's dependencies may lie beside it. */
static void offer_packages(const Finder *finder, const char *file)
{
    const char *found = strstr(file, "/node_modules/");

    if (found != NULL) {
        g_autofree char *directory = g_strndup(file, found - file + strlen("/node_modules"));

        offer_directory(finder, directory);
    }
}

/* Returns the program that a script's #! line names, skipping env(1). */
static char *read_interpreter(const char *real)
{
    aj_autofd int fd = aj_tree_open_file(AT_FDCWD, real);
    char head[256] = "";

    if (fd < 0 || read(fd, head, sizeof head - 1) < 2 || !g_str_has_prefix(head, "#!"))
        return NULL;
    head[strcspn(head, "\r\n")] = '\0';

    g_auto(GStrv) words = g_strsplit_set(g_strstrip(head + 2), " \t", -1);
    if (words[0] == NULL || !g_str_has_suffix(words[0], "/env"))
        return g_strdup(words[0]);
    for (char **word = words + 1; *word != NULL; word++)
        if (**word != '\0' && **word != '-' && strchr(*word, '=') == NULL)
            return g_strdup(*word);
    return NULL;
}

static char *find_and_grant(const Finder *finder, const char *name, int depth)
{
    g_autofree char *path = find(finder, name);
    g_auto(AjResolved) place = { 0 };

    if (path == NULL)
        return NULL;

    /* A link that a jail could have made must not decide what the next jail may read. */
    aj_resolve(finder->map->resolver, path, &place);
    if (aj_file_map_untrusted_link(finder->map, &place) != NULL)
        return g_steal_pointer(&path);

    if (!aj_grant_shows_host(aj_file_map_lookup(finder->map, place.real))) {
        offer_packages(finder, place.real);
        offer_prefix(finder, place.real);
    }
    if (place.links->len > 0)
        offer_prefix(finder, path);
    aj_file_map_offer(finder->map, path, reason);

    if (depth < MAX_INTERPRETERS &&
        !aj_file_map_is_tainted(finder->map, place.real, aj_nanoseconds(&place.status.st_ctim))) {
        g_autofree char *interpreter = read_interpreter(place.real);

        if (interpreter != NULL)
            g_free(find_and_grant(finder, interpreter, depth + 1));
    }
    return g_steal_pointer(&path);
}

char *aj_command_find_and_grant(AjFileMap *map, const AjContext *context, const char *name,
                                const char *search_path)
{
    Finder finder = { map, context, search_path };

    return find_and_grant(&finder, name, 0);
}

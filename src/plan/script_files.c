#include "plan/script_files.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "plan/derived.h"
#include "plan/file_kinds.h"
#include "policy/expand.h"

enum {
    MAX_DEPTH = 8,
    MAX_PACKAGE_DEPTH = 2,
};

/* The directory in which a script's own files lie. */
typedef struct {
    GHashTable *names; /* those that its scripts mention */
    GStrv manifests;
    gboolean is_shared;
    gboolean is_whole; /* all of its files are wanted, as a skill's are */
    gboolean writes_log;
    gboolean has_grown;
    gboolean is_being_searched;
} Package;

static void package_free(gpointer data)
{
    Package *package = data;

    g_hash_table_unref(package->names);
    g_strfreev(package->manifests);
    g_free(package);
}

/* Such a directory has more in it than one tool's files. */
static gboolean is_shared(const AjNamedFiles *files, const char *real)
{
    const AjGrant *grant = aj_file_map_lookup(files->map, real);

    return aj_derived_is_shared(files->plan, real) ||
           (grant != NULL && grant->verdict == AJ_VERDICT_PRIVATE && !grant->is_derived &&
            strcmp(grant->place.real, real) == 0);
}

static GStrv list_manifests(const AjNamedFiles *files)
{
    return aj_setting_split(aj_policy_setting(files->plan->policy, AJ_SETTING_SETUP_PACKAGES));
}

static gboolean is_package(const AjNamedFiles *files, const char *real)
{
    g_auto(GStrv) manifests = list_manifests(files);

    for (char **name = manifests; *name != NULL; name++)
        if (aj_tree_has(real, *name))
            return !is_shared(files, real);
    return FALSE;
}

/* What a distrusted script mentions is kept apart, so that it grants nothing. */
static Package *get_package(const AjNamer *namer, const char *real)
{
    AjNamedFiles *files = namer->files;
    g_autofree char *key = g_strdup_printf("%d%s", namer->distrusted != NULL, real);

    if (files->packages == NULL)
        files->packages = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, package_free);

    Package *package = g_hash_table_lookup(files->packages, key);
    if (package == NULL) {
        package = g_new(Package, 1);
        *package = (Package){ .names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                              .manifests = list_manifests(files),
                              .is_shared = is_shared(files, real),
                              .has_grown = TRUE };
        g_hash_table_insert(files->packages, g_steal_pointer(&key), package);
    }
    return package;
}

/* A word may be a path, or a module such as tools.git. */
static void mention(Package *package, const char *word)
{
    static const char *const separators[] = { "/", "/." };

    for (gsize i = 0; i < G_N_ELEMENTS(separators); i++) {
        g_auto(GStrv) parts = g_strsplit_set(word, separators[i], -1);

        for (char **part = parts; *part != NULL; part++)
            package->has_grown |= g_hash_table_add(package->names, g_strdup(*part));
    }
}

static gboolean wants_file(const Package *package, const char *name, gboolean wants_all_code)
{
    g_autofree char *stem = g_strndup(name, strcspn(name, "."));

    if (g_hash_table_contains(package->names, name))
        return TRUE;
    /* A shell script is named in full, and a module without its ending. */
    if (aj_is_named_as_code(name))
        return wants_all_code || (*stem != '\0' && !g_str_has_suffix(name, "sh") &&
                                  g_hash_table_contains(package->names, stem));
    if (strcmp(name, ".env") == 0)
        return !package->is_shared && g_hash_table_contains(package->names, "dotenv");
    return !package->is_shared &&
           (g_strv_contains((const char *const *)package->manifests, name) ||
            strcmp(name, "uv.lock") == 0 ||
            (package->is_whole && aj_text_matches("[^.].*\\.(md|json|toml|txt|ya?ml)", name)));
}

static GPtrArray *list(const char *directory)
{
    GPtrArray *names = aj_tree_list_path(directory);

    return names != NULL ? names : g_ptr_array_new();
}

/* Installed packages are no files of the user's own, so they are shown whole. */
static gboolean add_installed(const AjNamer *namer, const char *directory)
{
    g_autofree char *python = g_build_filename(directory, "bin/python", NULL);

    if (aj_tree_has(directory, "pyvenv.cfg"))
        aj_named_add_installation(namer, python);
    else if (!g_str_has_suffix(directory, "/node_modules"))
        return FALSE;
    else if (namer->distrusted == NULL && S_ISDIR(aj_tree_look(directory).st_mode))
        aj_derived_offer(namer->files->plan, directory, namer->label);
    return TRUE;
}

/* A script may load all the code in a directory that it mentions. */
static void search(const AjNamer *namer, const Package *package, const char *directory, int depth)
{
    g_autoptr(GPtrArray) names = list(directory);

    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        g_autofree char *path = g_build_filename(directory, name, NULL);
        g_auto(AjResolved) place = { 0 };

        aj_resolve(namer->files->map->resolver, path, &place);
        if (!S_ISDIR(place.status.st_mode)) {
            if (wants_file(package, name, depth > 0 || package->is_whole))
                aj_named_add(namer, path,
                             package->is_shared ? AJ_NAMED_IN_PASSING : AJ_NAMED_BESIDE);
            continue;
        }

        gboolean is_wanted = g_hash_table_contains(package->names, name) ||
                             g_strv_contains((const char *const *)package->manifests, name) ||
                             (*name != '.' && (depth > 0 || package->is_whole));

        /* A checkout is another project. A link is followed only at the top, so a loop ends. */
        if (!package->is_shared && !add_installed(namer, path) && is_wanted && depth < MAX_DEPTH &&
            strcmp(name, ".git") != 0 && !aj_tree_has(path, ".git") &&
            !is_shared(namer->files, place.real) &&
            (depth == 0 || S_ISDIR(aj_tree_look(path).st_mode)))
            search(namer, package, path, depth + 1);
    }
}

void aj_script_files_add_directory(const AjNamer *namer, const char *path, const AjResolved *place)
{
    if (namer->top == NULL || namer->distrusted != NULL || is_shared(namer->files, place->real) ||
        aj_derived_is_visible(namer->files->plan, path))
        return;

    const Package *package = get_package(namer, namer->top);
    g_autoptr(GPtrArray) names = list(path);

    if (package->writes_log)
        aj_named_add_log_directory(namer, path);
    /* The script's own directory is searched later. */
    if (aj_path_beneath(place->real, namer->top) != NULL)
        return;
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *file = g_build_filename(path, names->pdata[i], NULL);

        if (wants_file(package, names->pdata[i], FALSE) && !S_ISDIR(aj_tree_stat(file)))
            aj_named_add(namer, file, AJ_NAMED_IN_PASSING);
    }
}

/* Each script that the search shows may mention more. */
static void search_until_complete(const AjNamer *namer, Package *package, const char *directory)
{
    if (package->is_being_searched)
        return;
    package->is_being_searched = TRUE;
    while (package->has_grown) {
        package->has_grown = FALSE;
        search(namer, package, directory, 0);
    }
    package->is_being_searched = FALSE;
}

/* As in ~/lib/x.sh, $(dirname "$0")/../lib/x.sh and require("../lib/x"). */
static void follow_path(const AjNamer *namer, const AjResolved *script, const char *top,
                        const char *word)
{
    static const char *const endings[] = { "", ".js", ".ts" };
    const AjNamedFiles *files = namer->files;
    g_autofree char *expanded = NULL;
    g_autofree char *directory = g_path_get_dirname(script->real);
    const char *rest = strchr("$/}", *word) != NULL ? strchr(word, '/') + 1 : word;

    aj_expand(word, files->plan->policy->context, 0, &expanded, NULL);
    if (expanded != NULL && *expanded == '/' && aj_path_beneath(expanded, top) == NULL &&
        aj_named_add(namer, expanded, AJ_NAMED_IN_PASSING))
        aj_namer_check_variable(namer, word);

    g_autofree char *beside = g_canonicalize_filename(rest, directory);
    AjNaming naming = aj_path_beneath(beside, top) != NULL && !is_shared(files, top)
                          ? AJ_NAMED_BESIDE
                          : AJ_NAMED_IN_PASSING;
    gboolean exists = FALSE;

    for (gsize i = 0; !exists && i < G_N_ELEMENTS(endings); i++) {
        g_autofree char *name = g_strconcat(rest, endings[i], NULL);

        exists = aj_named_add_relative(namer, script, name, naming);
    }

    /* As in Path.home() / ".config/x" and "$HOME"/x. */
    g_autofree char *in_home = g_canonicalize_filename(rest, files->map->home);
    if (!exists && *word != '$' && !g_str_has_prefix(rest, "./"))
        aj_named_add(namer, in_home, AJ_NAMED_IN_PASSING);
}

static char *find_top(const AjNamer *namer, const char *script)
{
    g_autofree char *above = g_strdup(script);
    g_autofree char *top = NULL;

    while (aj_path_pop(above) && !is_shared(namer->files, above)) {
        g_autofree char *modules = g_build_filename(above, "node_modules", NULL);

        if (aj_text_matches("(?s).*\\.[cm]?[jt]s", script))
            add_installed(namer, modules);
        if (top == NULL && is_package(namer->files, above))
            top = g_strdup(above);
    }
    return top != NULL ? g_steal_pointer(&top) : g_path_get_dirname(script);
}

/* The project is all there, and so is an installation such as /usr or ~/.pyenv. */
static gboolean is_complete(const AjNamedFiles *files, const char *top)
{
    const AjGrant *grant = aj_file_map_lookup(files->map, top);

    return aj_path_beneath(top, files->checkout) != NULL ||
           (aj_grant_shows_host(grant) && aj_rule_is_built_in(grant->rule) &&
            strcmp(grant->place.real, top) != 0);
}

static void read_mentions(const AjNamer *namer, const AjResolved *place, const char *top,
                          Package *package)
{
    g_auto(GStrv) words =
        aj_named_parse(namer, place, AJ_PARSE_SETUP, (const char *[]){ "script", NULL });
    AjNamer inner = *namer;

    inner.top = top;
    for (char **word = words; word != NULL && *word != NULL && **word != '\0'; word++) {
        mention(package, *word + 1);
        package->writes_log |= aj_is_named_as_log(*word + 1);
    }
    if (package->writes_log)
        aj_named_add_log_directory(namer, top);
    for (char **word = words; word != NULL && *word != NULL && **word != '\0'; word++)
        if (strchr(*word, '/') != NULL)
            follow_path(&inner, place, top, *word + 1);
}

void aj_script_files_follow(AjNamer *namer, const char *path, const AjResolved *place)
{
    g_autofree char *top = find_top(namer, place->real);

    if (is_complete(namer->files, top))
        return;

    Package *package = get_package(namer, top);

    if (namer->distrusted != NULL && !package->is_shared)
        namer->package = g_intern_string(top);

    /* Python finds a module beside the script, or in src. */
    mention(package, aj_path_beneath(place->real, top));
    if (aj_tree_has(top, "pyproject.toml"))
        mention(package, "src");
    read_mentions(namer, place, top, package);
    search_until_complete(namer, package, top);

    /* A shell looks beside the link by which it was given the script. */
    g_autofree char *beside_link = g_path_get_dirname(path);
    if (g_file_test(path, G_FILE_TEST_IS_SYMLINK) && !is_shared(namer->files, beside_link))
        search(namer, package, beside_link, 0);
}

void aj_script_files_enter_package(const AjNamer *namer, const char *directory, char **words)
{
    g_auto(AjResolved) top = { 0 };

    aj_resolve(namer->files->map->resolver, directory, &top);
    if (aj_namer_enter(namer, &top).distrusted != NULL || !is_package(namer->files, top.real) ||
        is_complete(namer->files, top.real))
        return;

    Package *package = get_package(namer, top.real);

    mention(package, "src");
    for (; *words != NULL; words++)
        mention(package, *words + 1);
    for (char **name = package->manifests; *name != NULL; name++) {
        g_autofree char *path = g_build_filename(top.real, *name, NULL);
        g_auto(AjResolved) manifest = { 0 };

        aj_resolve(namer->files->map->resolver, path, &manifest);
        if (aj_namer_enter(namer, &manifest).distrusted == NULL)
            read_mentions(namer, &manifest, top.real, package);
    }
    search_until_complete(namer, package, directory);
}

static gboolean add_packages(const AjNamer *namer, const char *directory, int depth)
{
    g_auto(AjResolved) place = { 0 };
    gboolean found = FALSE;

    aj_resolve(namer->files->map->resolver, directory, &place);
    if (!S_ISDIR(place.status.st_mode) || is_shared(namer->files, place.real))
        return FALSE;
    if (is_package(namer->files, place.real)) {
        Package *package = get_package(namer, place.real);

        package->is_whole = package->has_grown = TRUE;
        search_until_complete(namer, package, directory);
        return TRUE;
    }

    g_autoptr(GPtrArray) names = list(directory);
    for (guint i = 0; depth < MAX_PACKAGE_DEPTH && i < names->len; i++) {
        g_autofree char *path = g_build_filename(directory, names->pdata[i], NULL);

        found |= add_packages(namer, path, depth + 1);
    }
    return found || (depth == 0 && names->len == 0);
}

gboolean aj_script_files_add_packages(const AjNamer *namer, const char *directory)
{
    return add_packages(namer, directory, 0);
}

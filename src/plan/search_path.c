#include "plan/search_path.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/path.h"
#include "common/tree.h"
#include "plan/derived.h"
#include "plan/installation.h"
#include "plan/programs.h"

enum {
    MAX_SINGLE_FILES = 500, /* in one directory; each costs a mount */
};

static const char reason[] = "on your PATH";

typedef struct {
    AjPlan *plan;
    GStrv directories;
    GHashTable *seen;   /* the real paths of directories */
    GPtrArray *missing; /* the paths of the programs that stay out */
} Search;

/* These are large, and lead nowhere else. */
static gboolean is_systems(const char *real)
{
    static const char *const directories[] = { "/usr/bin", "/usr/sbin", "/bin", "/sbin", NULL };

    return g_strv_contains(directories, real) || aj_path_beneath(real, "/nix/store") != NULL;
}

/* WSL puts Windows' own directories on PATH. Their programs would run outside the jail. */
static gboolean is_on_windows_drive(const char *real)
{
    struct statfs system;

    return (g_str_has_prefix(real, "/mnt/") && g_ascii_isalpha(real[5]) && real[6] == '/') ||
           (statfs(real, &system) == 0 && system.f_type == V9FS_MAGIC);
}

/* Returns whether the jail gets the file. `whole` is its directory, if the jail sees it all. */
static gboolean offer_entry(Search *search, const char *path, const AjResolved *whole)
{
    AjPlan *plan = search->plan;
    g_auto(AjResolved) place = { 0 };

    aj_resolve(plan->files->resolver, path, &place);

    const AjGrant *grant = aj_file_map_lookup(plan->files, place.real);
    if (whole != NULL && aj_grant_shows_host(grant))
        return place.links->len <= whole->links->len + 1 || aj_derived_offer(plan, path, reason);
    if (!S_ISREG(place.status.st_mode) || !aj_tree_access(place.real, X_OK) ||
        (grant != NULL && grant->verdict <= AJ_VERDICT_PRIVATE &&
         !aj_rule_is_built_in(grant->rule)))
        return FALSE;
    if (aj_program_is_one(place.real) && aj_program_offer(plan, path, reason))
        return TRUE;
    g_ptr_array_add(search->missing, g_strdup(path));
    return FALSE;
}

/* The jail sees the directory, but links lead out of it. Shims are all alike, so one is enough. */
static void follow_entries(Search *search, const char *named, const AjResolved *place, DIR *listing)
{
    gboolean wants_shim = g_str_has_suffix(place->real, "/shims");

    for (const struct dirent *entry; (entry = aj_tree_readdir(listing)) != NULL;) {
        if (entry->d_type == DT_DIR || (entry->d_type == DT_REG && !wants_shim))
            continue;

        g_autofree char *path = g_build_filename(named, entry->d_name, NULL);
        if (entry->d_type != DT_REG)
            offer_entry(search, path, place);
        else if (aj_program_is_one(path) || place->links->len > 0)
            wants_shim = !aj_program_offer(search->plan, path, reason);
    }
}

/* People keep notes and .env files beside scripts. Returns whether there were only programs. */
static gboolean offer_one_by_one(Search *search, const char *named, DIR *listing)
{
    guint count = 0;
    gboolean got_all = TRUE;

    for (const struct dirent *entry; (entry = aj_tree_readdir(listing)) != NULL;) {
        if (count == MAX_SINGLE_FILES) {
            g_ptr_array_add(search->plan->warnings,
                            g_strdup_printf("the jail gets only %d of the programs in %s; to show "
                                            "all that is there: --read %s",
                                            MAX_SINGLE_FILES, named, named));
            return FALSE;
        }

        g_autofree char *path = g_build_filename(named, entry->d_name, NULL);
        if (offer_entry(search, path, NULL))
            count++;
        else
            got_all = FALSE;
    }
    return got_all && count > 0;
}

static void offer_directory(Search *search, const char *named)
{
    AjPlan *plan = search->plan;
    g_auto(AjResolved) place = { 0 };

    aj_resolve(plan->files->resolver, named, &place);
    if (!S_ISDIR(place.status.st_mode) || is_on_windows_drive(place.real))
        return;

    gboolean is_whole = aj_derived_is_shown_by_rule(plan, place.real)
                            ? aj_derived_offer(plan, named, reason)
                            : aj_installation_offer_directory(plan, named, &place, reason);
    DIR *listing = is_systems(place.real) || !g_hash_table_add(search->seen, g_strdup(named))
                       ? NULL
                       : aj_tree_opendir(place.real);

    if (listing == NULL)
        return;
    if (is_whole || aj_derived_is_visible(plan, named)) {
        follow_entries(search, named, &place, listing);
    } else if (offer_one_by_one(search, named, listing)) {
        g_autofree char *parent = g_path_get_dirname(place.real);

        /* One mount is cheaper than many. In ~/.local/bin, the jail installs programs too. */
        if (!aj_derived_is_shared(plan, parent) && aj_derived_is_trusted(plan, &place))
            aj_derived_offer(plan, named, reason);
    }
    closedir(listing);
}

/* Returns the program that the jail would run, if `missing` is the one that runs outside. */
static char *find_substitute(const Search *search, const char *missing)
{
    gboolean is_first = TRUE;

    for (char **directory = search->directories; *directory != NULL; directory++) {
        g_autofree char *path = g_build_filename(*directory, strrchr(missing, '/'), NULL);

        if (*path != '/' || !aj_tree_access(path, X_OK))
            continue;
        if (is_first && strcmp(path, missing) != 0)
            return NULL;
        if (aj_derived_is_visible(search->plan, path))
            return is_first ? NULL : g_steal_pointer(&path);
        is_first = FALSE;
    }
    return NULL;
}

/* Returns the least that --read must show for a program to work. */
static char *find_cure(const AjPlan *plan, const char *path)
{
    g_auto(AjResolved) place = { 0 };

    aj_resolve(plan->files->resolver, path, &place);

    g_autofree char *named_directory = g_path_get_dirname(path);
    g_autofree char *directory = g_path_get_dirname(place.real);
    gboolean sees_link = aj_derived_is_visible(plan, named_directory);
    g_autofree char *prefix = aj_installation_prefix(sees_link ? directory : named_directory);

    if (aj_installation_classify(plan, prefix) != AJ_INSTALLATION_NONE)
        return g_steal_pointer(&prefix);
    return g_strdup(sees_link ? place.real : path);
}

/* One line for each directory. A program that is merely missing fails by itself. */
static void warn_of_substitutes(const Search *search)
{
    g_autofree char *warned = NULL;

    for (guint i = 0; i < search->missing->len; i++) {
        const char *path = search->missing->pdata[i];
        g_autofree char *directory = g_path_get_dirname(path);
        g_autofree char *substitute =
            g_strcmp0(directory, warned) == 0 ? NULL : find_substitute(search, path);

        if (substitute == NULL)
            continue;

        g_autofree char *cure = find_cure(search->plan, path);
        g_ptr_array_add(search->plan->warnings,
                        g_strdup_printf("%s runs in place of your %s, which may hold a secret or "
                                        "be a jail's work; to use yours: --read %s",
                                        substitute, path, cure));
        g_free(warned);
        warned = g_steal_pointer(&directory);
    }
}

void aj_search_path_offer(AjPlan *plan)
{
    const char *path = aj_derived_getenv(plan, "PATH");
    g_auto(GStrv) directories = g_strsplit(path != NULL ? path : "", ":", -1);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) missing = g_ptr_array_new_with_free_func(g_free);
    Search search = { plan, directories, seen, missing };

    for (char **directory = directories; *directory != NULL; directory++) {
        /* Bash expands this when it searches, as after PATH="~/bin:$PATH". */
        if (g_str_has_prefix(*directory, "~/")) {
            g_autofree char *typed = *directory;

            *directory = g_build_filename(plan->policy->context->home, typed + 1, NULL);
        }
        if (**directory == '/')
            offer_directory(&search, *directory);
    }
    warn_of_substitutes(&search);
}

#include "plan/user_files.h"

#include "common/path.h"
#include "common/tree.h"
#include "plan/derived.h"

static void offer_listed(AjPlan *plan)
{
    static const char reason[] = "under user-files";
    g_autoptr(GPtrArray) paths = aj_derived_expand(plan, AJ_SETTING_USER_FILES, plan->files->home);

    for (guint i = 0; i < paths->len; i++)
        if (g_str_has_suffix(paths->pdata[i], ".toml"))
            aj_derived_offer_redacted(plan, paths->pdata[i], "toml", reason);
        else
            aj_derived_offer(plan, paths->pdata[i], reason);
}

/* Whether it is the system's, and open to all. A directory in /run would hold sockets. */
static gboolean is_public(const AjResolved *place)
{
    static const char *const closed[] = { "/proc", "/sys", "/dev", "/tmp", "/home", "/root" };

    for (gsize i = 0; i < G_N_ELEMENTS(closed); i++)
        if (aj_path_beneath(place->real, closed[i]) != NULL)
            return FALSE;
    return place->status.st_uid == 0 && (place->status.st_mode & (S_IROTH | S_IWOTH)) == S_IROTH &&
           (S_ISREG(place->status.st_mode) || (aj_path_beneath(place->real, "/run") == NULL &&
                                               strrchr(place->real, '/') != place->real));
}

static void offer_links(AjPlan *plan, const char *directory)
{
    /* In a container, root is the user, and its links may lead to its other projects. */
    gboolean is_systems = aj_path_beneath(directory, plan->policy->context->home) == NULL;
    DIR *listing = aj_tree_opendir(directory);

    for (const struct dirent *entry;
         listing != NULL && (entry = aj_tree_readdir(listing)) != NULL;) {
        if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN)
            continue;

        g_autofree char *path = g_build_filename(directory, entry->d_name, NULL);
        g_auto(AjResolved) place = { 0 };

        aj_resolve(plan->files->resolver, path, &place);

        const AjGrant *grant = aj_file_map_lookup(plan->files, place.real);
        if (place.exists && place.links->len > 0 &&
            (aj_grant_shows_host(grant) || (grant == NULL && is_systems && is_public(&place))))
            aj_derived_offer(plan, path, "a link in one of link-directories");
    }
    if (listing != NULL)
        closedir(listing);
}

/* An entry lies in a directory that is named after its first letter, or that letter's code. */
static void offer_terminal(AjPlan *plan)
{
    const char *name = aj_derived_getenv(plan, "TERM");
    const char *one = aj_derived_getenv(plan, "TERMINFO");
    const char *more = aj_derived_getenv(plan, "TERMINFO_DIRS");
    g_autofree char *list = g_strdup_printf("%s:%s/.terminfo:%s", one != NULL ? one : "",
                                            plan->policy->context->home, more != NULL ? more : "");
    g_auto(GStrv) directories = g_strsplit(list, ":", -1);

    if (name == NULL || *name == '\0' || *name == '.' || strchr(name, '/') != NULL)
        return;
    for (char **directory = directories; *directory != NULL; directory++) {
        if (**directory != '/')
            continue;

        g_autofree char *by_letter = g_strdup_printf("%s/%c/%s", *directory, *name, name);
        g_autofree char *by_code = g_strdup_printf("%s/%02x/%s", *directory, (guchar)*name, name);
        const char *path = aj_tree_access(by_letter, F_OK) ? by_letter : by_code;

        if (S_ISREG(aj_tree_stat(path)))
            aj_derived_offer(plan, path, "your terminal's description");
    }
}

void aj_user_files_offer(AjPlan *plan)
{
    g_autoptr(GPtrArray) directories =
        aj_derived_expand(plan, AJ_SETTING_LINK_DIRECTORIES, plan->files->home);

    offer_listed(plan);
    for (guint i = 0; i < directories->len; i++)
        offer_links(plan, directories->pdata[i]);
    offer_terminal(plan);
}

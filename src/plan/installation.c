#include "plan/installation.h"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "plan/ancestors.h"
#include "plan/derived.h"
#include "plan/glob.h"
#include "policy/expand.h"

enum {
    MAX_XML_BYTES = 1 << 16,
};

static const char secrets_reason[] = "settings in an installation, which may hold secrets";
static const char *const release_directories[] = { "versions", "toolchains", "installs",
                                                   "tools/image" };

char *aj_installation_prefix(const char *directory)
{
    static const char *const names[] = { "bin", "sbin", "condabin", "libexec", "shims", NULL };

    return g_strv_contains(names, strrchr(directory, '/') + 1) ? g_path_get_dirname(directory)
                                                               : g_strdup(directory);
}

static GPtrArray *find(const char *directory, const char *glob)
{
    g_autofree char *escaped = aj_glob_escape(directory);
    g_autofree char *whole = g_build_filename(escaped, glob, NULL);
    GPtrArray *found = aj_glob_expand(whole, AJ_GLOB_MAY_NARROW, NULL);

    return found != NULL ? found : g_ptr_array_new();
}

static gboolean has_releases(const char *prefix)
{
    for (gsize i = 0; i < G_N_ELEMENTS(release_directories); i++)
        if (aj_tree_has(prefix, release_directories[i]))
            return TRUE;
    return FALSE;
}

static gboolean has_match(const char *directory, const char *glob)
{
    g_autoptr(GPtrArray) found = find(directory, glob);

    return found->len > 0;
}

/* A directory named "versions" may also hold drafts, and one named "installs" scripts. */
static gboolean has_installed_releases(const char *prefix)
{
    static const char *const globs[] = { "*/bin", "*/*/bin", "[0-9v]*.[0-9]*.[0-9]*" };

    for (gsize i = 0; i < G_N_ELEMENTS(release_directories); i++) {
        g_autofree char *releases = g_build_filename(prefix, release_directories[i], NULL);

        if (!aj_tree_has(prefix, release_directories[i]))
            continue;
        for (gsize j = 0; j < G_N_ELEMENTS(globs); j++)
            if (has_match(releases, globs[j]))
                return TRUE;
    }
    return FALSE;
}

/* Tools install under a dot-directory, or one of tool-directories. Any other is the user's work. */
static gboolean is_in_tool_directory(const AjPlan *plan, const char *prefix)
{
    const char *in_home = aj_path_beneath(prefix, plan->files->home);

    if (in_home == NULL)
        return strstr(prefix, "/.") != NULL;

    g_autofree char *top = g_strndup(prefix, in_home - prefix + strcspn(in_home, "/"));
    return aj_is_tool_directory(plan->files, plan->policy, top);
}

/* The home itself may be a checkout of dotfiles. */
static gboolean is_in_checkout(const AjPlan *plan, const char *prefix)
{
    g_autofree char *each = g_strdup(prefix);

    for (; aj_path_beneath(plan->files->home, each) == NULL; aj_path_pop(each))
        if (aj_tree_has(each, ".git"))
            return TRUE;
    return FALSE;
}

static gboolean is_environment(const char *prefix)
{
    return aj_tree_has(prefix, "pyvenv.cfg") || aj_tree_has(prefix, "conda-meta");
}

static gboolean is_release(const AjPlan *plan, const char *prefix)
{
    return aj_text_matches("(?s).*\\d\\.\\d[^/]*(/installation)?", prefix) &&
           is_in_tool_directory(plan, prefix) && !aj_tree_has(prefix, ".git") &&
           (aj_tree_has(prefix, "bin") || aj_tree_has(prefix, "lib")) && !is_environment(prefix);
}

/* A lib directory with shell scripts is more likely the user's own than an installed one. */
static gboolean has_libraries(const char *prefix, const char *name)
{
    g_autofree char *path = g_build_filename(prefix, name, NULL);
    g_autoptr(GPtrArray) names = aj_tree_list_path(path);

    for (guint i = 0; names != NULL && i < names->len; i++)
        if (aj_text_matches("(?s)\\.env.*|.*\\.(env|sh|bash|zsh|fish)", names->pdata[i]))
            return FALSE;
    return names != NULL;
}

/* Scripts beside a lib directory may be the user's own work. A download has more to show. */
static gboolean looks_downloaded(const char *prefix)
{
    g_autofree char *bin = g_build_filename(prefix, "bin", NULL);
    g_autoptr(GPtrArray) names = aj_tree_list_path(bin);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *path = g_build_filename(bin, names->pdata[i], NULL);

        if (aj_tree_starts_with(path, ELFMAG))
            return TRUE;
    }
    return has_match(prefix, "LICENSE*");
}

/* People keep shims of their own too, among their dotfiles or their work. */
static gboolean is_manager(const AjPlan *plan, const char *prefix)
{
    return aj_tree_has(prefix, "shims") &&
           (has_installed_releases(prefix) ||
            (!is_in_checkout(plan, prefix) &&
             (is_in_tool_directory(plan, prefix) || has_match(prefix, "*/*[0-9].[0-9]*/bin"))));
}

AjInstallation aj_installation_classify(const AjPlan *plan, const char *prefix)
{
    if (aj_derived_is_shared(plan, prefix))
        return AJ_INSTALLATION_NONE;
    if (is_environment(prefix) || is_release(plan, prefix) || is_manager(plan, prefix))
        return AJ_INSTALLATION_MANAGED;
    if (is_in_tool_directory(plan, prefix) && has_installed_releases(prefix))
        return AJ_INSTALLATION_PLAIN;
    return aj_tree_has(prefix, "bin") && !is_in_checkout(plan, prefix) &&
                   (has_libraries(prefix, "lib") || has_libraries(prefix, "libexec")) &&
                   (is_in_tool_directory(plan, prefix) || looks_downloaded(prefix))
               ? AJ_INSTALLATION_PLAIN
               : AJ_INSTALLATION_NONE;
}

/* The redactor cannot read XML, and Maven cannot run without its file, which has examples. */
static gboolean is_harmless_xml(const char *path)
{
    static const char secret[] =
        "(?si).*?(<[\\w.]*(pass|token|secret)[\\w.]*>(?!repopwd<|proxypass<|optional;)|"
        "password=\"[^<]|<httpHeaders|://[^\\s</]*@).*";
    g_autoptr(GString) text =
        g_str_has_suffix(path, ".xml") ? aj_tree_read(AT_FDCWD, path, MAX_XML_BYTES) : NULL;

    return text != NULL && strlen(text->str) == text->len && !aj_text_matches(secret, text->str);
}

static void cover_secrets(AjPlan *plan, const char *prefix)
{
    g_autoptr(GPtrArray) paths = aj_derived_expand(plan, AJ_SETTING_INSTALLATION_SECRETS, prefix);

    for (guint i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        gboolean is_script = aj_text_matches("(?s).*(activate[^/]*|\\.condarc|/history)", path);

        if (is_harmless_xml(path))
            continue;
        if (!(plan->features & AJ_HAS_MOUNTS))
            aj_derived_withhold(plan, path, secrets_reason);
        else if (aj_derived_is_visible(plan, path))
            aj_derived_offer_redacted(plan, path, is_script ? "script" : NULL, secrets_reason);
    }
}

/* A manager with shims may keep its releases anywhere. Each has a bin, and a version for a name. */
static void add_releases(const char *prefix, GPtrArray *parts, GPtrArray *releases)
{
    static const char *const globs[] = {
        "versions/*/bin",        "versions/*/*/bin",      "installs/*/*/bin",
        "tools/image/*/*/bin",   "versions/*/envs/*/bin", "*/*[0-9].[0-9]*/bin",
        "*/*/*[0-9].[0-9]*/bin",
    };
    gboolean has_shims = aj_tree_has(prefix, "shims");

    if (!has_shims && !has_releases(prefix))
        return;
    for (gsize i = 0; i < G_N_ELEMENTS(globs) && (has_shims || *globs[i] != '*'); i++) {
        g_autoptr(GPtrArray) found = find(prefix, globs[i]);

        for (guint j = 0; j < found->len; j++) {
            g_autofree char *release = g_path_get_dirname(found->pdata[j]);

            if (g_ptr_array_find_with_equal_func(releases, release, g_str_equal, NULL))
                continue;
            if (*globs[i] == '*' && !aj_tree_has(release, ".git"))
                g_ptr_array_add(parts, g_strdup(release));
            g_ptr_array_add(releases, g_steal_pointer(&release));
        }
    }
}

/* A part that is a link to somewhere else, such as a shared folder, is not the installation's. */
static void offer_part(AjPlan *plan, const char *prefix, const char *part, const char *reason)
{
    g_auto(AjResolved) place = { 0 };

    aj_resolve(plan->files->resolver, part, &place);
    if (aj_path_beneath(place.real, prefix) != NULL ||
        aj_installation_classify(plan, place.real) == AJ_INSTALLATION_MANAGED ||
        has_releases(prefix))
        aj_derived_offer(plan, part, reason);
}

/* With mounts, masks go on what is visible. Without, they come first and keep a part out. */
static void offer_parts(AjPlan *plan, const char *prefix, const GPtrArray *parts,
                        const GPtrArray *releases, const char *reason)
{
    gboolean has_mounts = (plan->features & AJ_HAS_MOUNTS) != 0;

    for (guint i = 0; !has_mounts && i < releases->len; i++)
        cover_secrets(plan, releases->pdata[i]);
    for (guint i = 0; i < parts->len; i++)
        offer_part(plan, prefix, parts->pdata[i], reason);
    for (guint i = 0; has_mounts && i < releases->len; i++)
        cover_secrets(plan, releases->pdata[i]);
}

void aj_installation_offer(AjPlan *plan, const char *prefix, const char *reason)
{
    /* A rule that shows it is about the real files, or comes with rules for their secrets. */
    if (aj_derived_is_shown_by_rule(plan, prefix) ||
        g_hash_table_contains(plan->files->installations, prefix) ||
        aj_installation_classify(plan, prefix) == AJ_INSTALLATION_NONE)
        return;
    g_hash_table_add(plan->files->installations, g_strdup(prefix));

    g_autoptr(GPtrArray) parts = aj_derived_expand(plan, AJ_SETTING_INSTALLATION_PARTS, prefix);
    g_autoptr(GPtrArray) releases = g_ptr_array_new_with_free_func(g_free);

    if (is_release(plan, prefix))
        g_ptr_array_insert(parts, 0, g_strdup(prefix));
    g_ptr_array_add(releases, g_strdup(prefix));
    add_releases(prefix, parts, releases);
    offer_parts(plan, prefix, parts, releases, reason);
}

/* Offers one directory, which the secrets of `prefix` may lie in. */
static void offer_one_part(AjPlan *plan, const char *prefix, const char *part, const char *reason)
{
    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    g_autoptr(GPtrArray) releases = g_ptr_array_new();

    g_ptr_array_add(parts, (gpointer)part);
    g_ptr_array_add(releases, (gpointer)prefix);
    offer_parts(plan, prefix, parts, releases, reason);
}

gboolean aj_installation_offer_directory(AjPlan *plan, const char *named, const AjResolved *place,
                                         const char *reason)
{
    g_autofree char *prefix = aj_installation_prefix(place->real);

    /* A jail could have made a directory look like an installation, to show it to the next jail. */
    if (aj_file_map_untrusted_link(plan->files, place) != NULL ||
        aj_file_map_is_tainted(plan->files, place->real, G_MAXINT64 - 1))
        return FALSE;
    if (aj_installation_classify(plan, prefix) != AJ_INSTALLATION_MANAGED ||
        (strcmp(prefix, place->real) == 0 && !is_release(plan, prefix)))
        return FALSE;
    aj_installation_offer(plan, prefix, reason);
    offer_one_part(plan, prefix, named, reason);
    return aj_derived_is_visible(plan, named);
}

void aj_installation_offer_packages(AjPlan *plan, const char *file, const char *reason)
{
    const char *found = strstr(file, "/node_modules/");

    if (found == NULL)
        return;

    g_autofree char *prefix = g_strndup(file, found - file);
    g_autofree char *packages = g_strconcat(prefix, "/node_modules", NULL);

    if (*prefix != '\0' && g_hash_table_add(plan->files->installations, g_strdup(packages)))
        offer_one_part(plan, prefix, packages, reason);
}

void aj_installation_offer_releases(AjPlan *plan, const char *name, const char *reason)
{
    if (name[strspn(name, G_CSET_a_2_z)] != '\0')
        return;

    g_autofree char *upper = g_ascii_strup(name, -1);
    g_autofree char *list =
        g_strdup_printf("$%s_HOME $%s_ROOT $%s_DATA_DIR ~/.%s ${XDG_DATA_HOME:-~/.local/share}/%s",
                        upper, upper, upper, name, name);
    g_auto(GStrv) places = g_strsplit(list, " ", -1);

    for (char **each = places; *each != NULL; each++) {
        g_autofree char *path = NULL;
        g_auto(AjResolved) place = { 0 };

        if (!aj_expand(*each, plan->policy->context, 0, &path, NULL) || path == NULL ||
            *path != '/')
            continue;
        aj_resolve(plan->files->resolver, path, &place);
        if (!place.exists || !has_installed_releases(place.real) ||
            !aj_derived_is_trusted(plan, &place))
            continue;
        aj_installation_offer(plan, place.real, reason);
        /* With this, the links on the way are there too. */
        for (guint i = 0; place.links->len > 0 && i < G_N_ELEMENTS(release_directories); i++) {
            g_autofree char *part = g_build_filename(path, release_directories[i], NULL);

            if (aj_derived_is_visible(plan, part))
                aj_derived_offer(plan, part, reason);
        }
        return;
    }
}

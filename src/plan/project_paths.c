#include "plan/project_paths.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "plan/derived.h"
#include "plan/glob.h"
#include "policy/expand.h"

enum {
    MAX_NAME_LENGTH = 200,
};

static const char reason[] = "the agent's memory of this project";

/* As JavaScript does it, where a character above U+FFFF counts as two. */
static gunichar2 *to_utf16(const char *project)
{
    g_autofree char *valid = g_utf8_make_valid(project, -1);

    return g_utf8_to_utf16(valid, -1, NULL, NULL, NULL);
}

char *aj_project_path_to_name(const char *project)
{
    g_autofree gunichar2 *units = to_utf16(project);
    GString *name = g_string_new(NULL);
    guint32 hash = 0;

    for (const gunichar2 *unit = units; *unit != 0; unit++) {
        g_string_append_c(name, *unit < 0x80 && g_ascii_isalnum(*unit) ? (char)*unit : '-');
        hash = hash * 31 + *unit;
    }
    if (name->len <= MAX_NAME_LENGTH)
        return g_string_free(name, FALSE);

    /* A long name is cut, and ends in the size of its signed hash, in base 36. */
    g_string_append_c(g_string_truncate(name, MAX_NAME_LENGTH), '-');
    for (hash = MIN(hash, -hash); hash > 0; hash /= 36)
        g_string_insert_c(name, MAX_NAME_LENGTH + 1, (G_CSET_DIGITS G_CSET_a_2_z)[hash % 36]);
    return g_string_free(name, FALSE);
}

static char *read_marker(int directory, const char *name, const char *marker)
{
    g_autofree char *path = g_build_filename(name, marker, NULL);
    GString *text = aj_tree_read(directory, path, PATH_MAX);

    return text == NULL ? NULL : g_strchomp(g_string_free(text, FALSE));
}

char *aj_project_path_find_marked(int directory, const char *marker, const char *project)
{
    g_autoptr(GPtrArray) names = directory < 0 ? NULL : aj_tree_list(directory);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *marked = read_marker(directory, names->pdata[i], marker);

        if (g_strcmp0(marked, project) == 0)
            return g_strdup(names->pdata[i]);
    }
    return NULL;
}

/* The context does not believe a worktree that a jail could have made. */
static const char *find_checkout(const AjPlan *plan)
{
    const AjContext *context = plan->policy->context;

    return plan->repository.common_directory != NULL ? context->repository : context->directory;
}

gboolean aj_project_path_expand(const AjPlan *plan, const char *setting, AjProjectPath *path)
{
    const char *directory = plan->policy->context->directory;
    const char *split = strrchr(setting, '/');

    for (const char *at = split; at != NULL && at > setting; at--)
        if (*at == '/' && aj_text_matches("/([^/$]*[*?]|\\{).*", at))
            split = at;
    if (split == NULL)
        return FALSE;

    g_autofree char *base = g_strndup(setting, split - setting);
    g_autofree char *checkout_name = aj_project_path_to_name(find_checkout(plan));
    g_autofree char *directory_name = aj_project_path_to_name(directory);
    g_autoptr(GString) rest = g_string_new(split + 1);

    *path = (AjProjectPath){ .base = aj_plan_expand_in_home(plan, base) };
    if (path->base == NULL)
        return FALSE;
    g_string_replace(rest, "{checkout}", checkout_name, 0);
    g_string_replace(rest, "{directory}", directory_name, 0);
    if (aj_text_matches("\\{[^/}]+\\}/.*", rest->str)) {
        aj_autofd int parent = open(path->base, O_PATH | O_DIRECTORY | O_CLOEXEC);

        path->marker = g_strndup(rest->str + 1, strcspn(rest->str + 1, "}"));
        path->marked = aj_project_path_find_marked(parent, path->marker, directory);

        g_autofree char *name = path->marked != NULL ? aj_glob_escape(path->marked) : g_strdup("*");
        g_string_prepend(g_string_erase(rest, 0, (gssize)strlen(path->marker) + 2), name);
    }
    path->rest = g_strdup(rest->str);
    return TRUE;
}

void aj_project_path_clear(AjProjectPath *path)
{
    g_free(path->base);
    g_free(path->rest);
    g_free(path->marker);
    g_free(path->marked);
}

char *aj_project_path_stored(const AjPlan *plan, const char *path)
{
    const AjMount *mount = aj_layout_lookup(plan->layout, path);

    return mount->kind != AJ_MOUNT_PRIVATE
               ? NULL
               : g_build_filename(mount->source, aj_path_beneath(path, mount->path), NULL);
}

int aj_project_path_open_stored(const AjPlan *plan, int private_dir, const char *path)
{
    g_autofree char *stored = aj_project_path_stored(plan, path);

    return stored == NULL ? -1 : aj_tree_open(private_dir, stored, O_PATH | O_DIRECTORY);
}

/* With the user's marker, the agent picks the same directory in the jail. */
static void offer_marker(AjPlan *plan, const AjProjectPath *path, const char *name)
{
    g_autofree char *marker = g_build_filename(path->base, name, path->marker, NULL);
    AjGrant *grant = aj_file_map_imply(plan->files, marker, AJ_VERDICT_COPY, FALSE, reason);
    const AjGrant *around = aj_file_map_lookup(plan->files, grant->place.real);

    if (around != NULL && around->verdict == AJ_VERDICT_PRIVATE &&
        aj_rule_is_built_in(around->rule) && aj_derived_is_trusted(plan, &grant->place))
        aj_file_map_impose(plan->files, grant);
    else
        grant->verdict = AJ_VERDICT_NONE;
}

static void warn_of_shared(AjPlan *plan, const char *file)
{
    g_autofree char *directory = g_path_get_dirname(file);
    g_auto(AjResolved) place = { 0 };

    aj_resolve(plan->files->resolver, file, &place);

    const AjGrant *around = aj_file_map_lookup(plan->files, place.real);
    if (around != NULL && around->verdict == AJ_VERDICT_PRIVATE)
        g_ptr_array_add(plan->warnings,
                        g_strdup_printf("the agent's memory stays out, since it covers all your "
                                        "projects; choose under [filesystem]: %s = copy, or = hide",
                                        directory));
}

/* The user may have linked the directory into the project, where the jail sees the real files. */
static void offer_file(AjPlan *plan, const char *file)
{
    g_autofree char *directory = g_path_get_dirname(file);

    if (aj_derived_is_visible(plan, directory))
        aj_derived_offer(plan, directory, reason);
    else
        aj_derived_offer_redacted(plan, file, "script", reason);
}

static void offer_matches(AjPlan *plan, const char *setting, const char *directory,
                          const char *rest)
{
    if (!aj_derived_is_on(plan))
        return;

    g_autofree char *base = aj_glob_escape(directory);
    g_autofree char *glob = g_build_filename(base, rest, NULL);
    g_autoptr(GPtrArray) files = aj_glob_expand(glob, AJ_GLOB_MAY_NARROW, NULL);

    for (guint i = 0; files != NULL && i < files->len; i++) {
        if (!S_ISREG(aj_tree_stat(files->pdata[i])))
            continue;
        if (strstr(setting, "/{") == NULL) {
            warn_of_shared(plan, files->pdata[i]);
            return;
        }
        offer_file(plan, files->pdata[i]);
    }
}

/* The project's directories share a kept home, from which a run removes what it does not copy. */
static void offer_marked(AjPlan *plan, const char *setting, const AjProjectPath *path)
{
    aj_autofd int base = open(path->base, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GPtrArray) names = base < 0 ? NULL : aj_tree_list(base);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *marked = read_marker(base, names->pdata[i], path->marker);
        g_autofree char *directory = g_build_filename(path->base, names->pdata[i], NULL);

        if (marked == NULL || aj_path_beneath(marked, plan->policy->context->project) == NULL)
            continue;
        offer_marker(plan, path, names->pdata[i]);
        offer_matches(plan, setting, directory, strchr(path->rest, '/'));
    }
}

static void offer_memory(AjPlan *plan, const char *setting)
{
    g_auto(AjProjectPath) path = { 0 };

    if (!aj_project_path_expand(plan, setting, &path))
        return;
    if (path.marker != NULL)
        offer_marked(plan, setting, &path);
    else
        offer_matches(plan, setting, path.base, path.rest);
}

void aj_project_memory_offer(AjPlan *plan)
{
    g_auto(GStrv) settings =
        aj_setting_split(aj_policy_setting(plan->policy, AJ_SETTING_PROJECT_MEMORY));

    for (char **setting = settings; *setting != NULL; setting++)
        offer_memory(plan, *setting);
}

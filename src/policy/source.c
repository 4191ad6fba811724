#include "policy/source.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "policy/expand.h"
#include "policy/reader.h"
#include "policy/settings.h"

void aj_source_free(AjSource *source)
{
    g_free(source->label);
    g_free(source->path);
    g_string_free(source->text, TRUE);
    g_free(source);
}

AjSource *aj_source_new(char *label, const char *path, GString *text)
{
    AjSource *source = g_new(AjSource, 1);

    *source = (AjSource){ label, g_strdup(path), text };
    return source;
}

static AjSource *find_builtin(const char *name)
{
    for (const AjBuiltinProfile *profile = aj_builtin_profiles; profile->name != NULL; profile++)
        if (strcmp(profile->name, name) == 0)
            return aj_source_new(g_strdup_printf("built-in/%s.ini", name), NULL,
                                 g_string_new(profile->text));
    return NULL;
}

AjSource *aj_source_file(const char *path, gboolean typed, GError **error)
{
    struct stat status;

    if (!typed && stat(path, &status) == 0 && !S_ISREG(status.st_mode) &&
        !S_ISDIR(status.st_mode)) {
        aj_fail(error, "the profile %s is not a regular file; replace it with one", path);
        return NULL;
    }

    aj_autofd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | (typed ? 0 : O_NONBLOCK));
    GString *text = fd < 0 ? NULL : aj_fd_read_all(fd, AJ_MAX_PROFILE_BYTES);

    if (text != NULL)
        return aj_source_new(g_strdup(path), path, text);

    if (errno == EFBIG) {
        aj_fail(error, "%s is over the limit of 1 MiB for a profile; shorten it", path);
    } else if (errno == ENOENT && g_file_test(path, G_FILE_TEST_IS_SYMLINK)) {
        /* Treating the file as missing would silently drop rules that the user relies on. */
        aj_fail(error, "the profile %s is a link to nothing; repair or remove it", path);
    } else {
        aj_fail_errno(error, "cannot read the profile %s", path);
        aj_error_add_cure(error, "check its path and permissions");
    }
    return NULL;
}

static AjSource *find_file(const char *name, const AjSource *includer, const AjContext *context,
                           GError **error)
{
    g_autofree char *base = includer != NULL && includer->path != NULL
                                ? g_path_get_dirname(includer->path)
                                : g_strdup(context->directory);
    g_autofree char *expanded = NULL;

    if (!aj_expand(name, context, AJ_EXPAND_KEEP_UNSET, &expanded, error))
        return NULL;

    g_autofree char *path = g_canonicalize_filename(expanded, base);
    return aj_source_file(path, includer == NULL, error);
}

static void fail_unknown(const char *name, const AjContext *context, GError **error)
{
    g_auto(GStrv) names = aj_source_names(context);
    const char *meant = aj_text_find_misspelt(name, (const char *const *)names);

    if (g_str_has_suffix(name, ".ini"))
        aj_error_set(error, 0, "there is no profile named '%s'; for a file, write ./%s", name,
                     name);
    else if (meant != NULL)
        aj_error_set(error, 0, "there is no profile named '%s'; did you mean '%s'?", name, meant);
    else
        aj_error_set(error, 0, "there is no profile named '%s'; agentjail profiles lists them",
                     name);
}

AjSource *aj_source_find(const char *name, const AjSource *includer, const AjContext *context,
                         GError **error)
{
    if (strchr(name, '/') != NULL)
        return find_file(name, includer, context, error);

    g_autofree char *path = g_strdup_printf("%s/profiles/%s.ini", context->config_home, name);
    g_autoptr(AjSource) builtin = find_builtin(name);
    g_autoptr(GError) unreadable = NULL;

    if (builtin != NULL && includer != NULL && g_strcmp0(includer->path, path) == 0)
        return g_steal_pointer(&builtin);

    g_autoptr(AjSource) own = aj_source_file(path, FALSE, &unreadable);
    if (own != NULL && strcmp(name, "base") == 0)
        aj_fail(error, "%s cannot replace the base profile; move its lines to %s/config.ini", path,
                context->config_home);
    else if (own != NULL)
        return g_steal_pointer(&own);
    else if (!g_error_matches(unreadable, AJ_ERROR, ENOENT))
        g_propagate_error(error, g_steal_pointer(&unreadable));
    else if (builtin == NULL)
        fail_unknown(name, context, error);
    else
        return g_steal_pointer(&builtin);
    return NULL;
}

GStrv aj_source_names(const AjContext *context)
{
    g_autofree char *path = g_build_filename(context->config_home, "profiles", NULL);
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    GPtrArray *names = g_ptr_array_new();
    const char *file;

    for (const AjBuiltinProfile *profile = aj_builtin_profiles; profile->name != NULL; profile++)
        g_ptr_array_add(names, g_strdup(profile->name));

    while (directory != NULL && (file = g_dir_read_name(directory)) != NULL) {
        if (!g_str_has_suffix(file, ".ini"))
            continue;

        g_autofree char *name = g_strndup(file, strlen(file) - strlen(".ini"));
        if (!g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
            g_ptr_array_add(names, g_steal_pointer(&name));
    }
    g_ptr_array_sort(names, aj_text_compare_indirect);
    g_ptr_array_add(names, NULL);
    return (GStrv)g_ptr_array_free(names, FALSE);
}

char *aj_source_program(const AjSource *source, const AjContext *context)
{
    g_autoptr(GPtrArray) rules = aj_read_profile(source->text->str, source->text->len,
                                                 source->label, AJ_LAYER_PROFILES, context, NULL);
    const AjRule *command = rules == NULL ? NULL : aj_rules_find_setting(rules, AJ_SETTING_COMMAND);
    g_auto(GStrv) words = NULL;
    g_autofree char *program = NULL;

    if (command == NULL || !g_shell_parse_argv(command->value, NULL, &words, NULL) ||
        !aj_expand(*words, context, AJ_EXPAND_KEEP_UNSET, &program, NULL))
        return NULL;
    return g_path_get_basename(program);
}

/* Takes `source`, which may be NULL. */
static gboolean runs_program(AjSource *source, const char *name, const AjContext *context)
{
    g_autoptr(AjSource) owned = source;
    g_autofree char *program = owned == NULL ? NULL : aj_source_program(owned, context);

    return g_strcmp0(program, name) == 0;
}

const char *aj_source_resolve_name(const char *name, const AjContext *context, GError **error)
{
    g_auto(GStrv) names = aj_source_names(context);
    const char *found = NULL;

    if (strchr(name, '/') != NULL || g_strv_contains((const char *const *)names, name))
        return name;

    /* A second profile for an agent must not change what the agent's name means. */
    for (char **each = names; *each != NULL; each++)
        if (runs_program(find_builtin(*each), name, context))
            return g_intern_string(*each);

    for (char **each = names; *each != NULL; each++) {
        if (!runs_program(aj_source_find(*each, NULL, context, NULL), name, context))
            continue;
        if (found != NULL) {
            aj_fail(error, "the profiles %s and %s both run %s; name the one that you mean", found,
                    *each, name);
            return NULL;
        }
        found = g_intern_string(*each);
    }
    return found != NULL ? found : name;
}

#include "git/overrides.h"

#include "git/control_files.h"
#include "protocol/parse_client.h"

enum {
    MAX_CONFIGS = 64,
};

typedef struct {
    const AjGitOverrides *overrides;
    const char *checkout;
    GString *ignored;
    GString *attributes;
    guint configs_read;
} Mirror;

char *aj_git_pattern_escape(const char *path)
{
    GString *pattern = g_string_new(NULL);

    for (; *path != '\0'; path++) {
        if (*path == ' ' || g_ascii_iscntrl(*path))
            g_string_append(pattern, *path == ' ' ? "[[:blank:]]" : "[[:cntrl:]]");
        else
            g_string_append_printf(pattern, "%s%c", strchr("*?[\\", *path) ? "\\" : "", *path);
    }
    return g_string_free(pattern, FALSE);
}

char *aj_git_overrides_add_file(const AjGitOverrides *overrides, char *text)
{
    g_ptr_array_add(overrides->files, text);
    return g_strdup_printf("%s/%u", overrides->directory, overrides->files->len - 1);
}

void aj_git_overrides_append_include(GString *config, const char *condition, const char *path)
{
    g_autoptr(GString) quoted = g_string_new(condition);

    g_string_replace(quoted, "\\", "\\\\", 0);
    g_string_replace(quoted, "\"", "\\\"", 0);
    g_string_append_printf(config, "[includeIf \"%s\"]\npath = %s\n", quoted->str, path);
}

static char *resolve(const Mirror *mirror, const char *base, const char *value)
{
    if (g_str_has_prefix(value, "~/"))
        return g_build_filename(mirror->overrides->home, value + 2, NULL);
    return g_canonicalize_filename(value, base);
}

/* If the setting names an ignore or attributes file, appends one that names a longer copy. */
static void mirror_setting(const Mirror *mirror, GString *config, const char *key,
                           const char *value)
{
    const GString *added = g_ascii_strcasecmp(key, "core.excludesfile") == 0 ? mirror->ignored
                           : g_ascii_strcasecmp(key, "core.attributesfile") == 0
                               ? mirror->attributes
                               : NULL;
    if (added == NULL)
        return;

    g_autofree char *path = resolve(mirror, mirror->checkout, value);
    g_autoptr(GString) own = mirror->overrides->read(path, TRUE, mirror->overrides->data);
    g_autofree char *copy = aj_git_overrides_add_file(
        mirror->overrides, g_strconcat(own == NULL ? "" : own->str, "\n", added->str, NULL));

    g_string_append_printf(config, "[core]\n%s = %s\n", key + strlen("core."), copy);
}

/* Most configs have none of these words, and then no helper has to start. */
static gboolean may_name_files(const GString *text)
{
    return strcasestr(text->str, "include") != NULL ||
           strcasestr(text->str, "excludesfile") != NULL ||
           strcasestr(text->str, "attributesfile") != NULL;
}

/* The order and the conditions of includes are kept, so that git itself picks the right file. */
static void mirror_config(Mirror *mirror, GString *config, const char *path)
{
    const AjGitOverrides *overrides = mirror->overrides;
    g_autoptr(GString) text =
        mirror->configs_read++ < MAX_CONFIGS ? overrides->read(path, FALSE, overrides->data) : NULL;
    g_auto(GStrv) pairs = text != NULL && may_name_files(text)
                              ? aj_parse(AJ_PARSE_CONFIG, text->str, text->len, NULL)
                              : NULL;
    g_autofree char *directory = g_path_get_dirname(path);

    for (char **pair = pairs; pair != NULL && pair[0] != NULL && pair[1] != NULL; pair += 2) {
        mirror_setting(mirror, config, pair[0], pair[1]);
        if (!aj_control_key_is_include(pair[0]))
            continue;

        g_autofree char *included = resolve(mirror, directory, pair[1]);
        g_autoptr(GString) part = g_string_new(NULL);
        const char *start = strchr(pair[0], '.') + 1;
        const char *end = strrchr(pair[0], '.');

        mirror_config(mirror, end < start ? config : part, included);
        if (part->len == 0)
            continue;

        g_autofree char *condition = g_strndup(start, end - start);
        g_autofree char *copy = aj_git_overrides_add_file(overrides, g_strdup(part->str));
        aj_git_overrides_append_include(config, condition, copy);
    }
}

static void mirror_environment(const Mirror *mirror, GString *config, GStrv environment)
{
    for (guint i = 0;; i++) {
        g_autofree char *key_name = g_strdup_printf("GIT_CONFIG_KEY_%u", i);
        g_autofree char *value_name = g_strdup_printf("GIT_CONFIG_VALUE_%u", i);
        const char *key = g_environ_getenv(environment, key_name);
        const char *value = g_environ_getenv(environment, value_name);

        if (key == NULL || value == NULL)
            return;
        mirror_setting(mirror, config, key, value);
    }
}

char *aj_git_overrides_add(const AjGitOverrides *overrides, GStrv environment, const char *checkout,
                           const char *common_directory, const GPtrArray *patterns,
                           const char *attribute)
{
    g_autoptr(GString) ignored = g_string_new(NULL);
    g_autoptr(GString) attributes = g_string_new(NULL);
    Mirror mirror = { overrides, checkout, ignored, attributes, 0 };
    GString *config = g_string_new(NULL);

    for (guint i = 0; i < patterns->len; i++) {
        g_string_append_printf(ignored, "%s\n", (const char *)patterns->pdata[i]);
        g_string_append_printf(attributes, "%s %s\n", (const char *)patterns->pdata[i], attribute);
    }

    const char *named = g_environ_getenv(environment, "XDG_CONFIG_HOME");
    g_autofree char *xdg = resolve(&mirror, "/", named != NULL && *named ? named : "~/.config");
    g_autofree char *default_ignore = g_build_filename(xdg, "git/ignore", NULL);
    g_autofree char *default_attributes = g_build_filename(xdg, "git/attributes", NULL);
    const char *const configs[][2] = {
        { "/etc", "gitconfig" },
        { xdg, "git/config" },
        { overrides->home, ".gitconfig" },
        { common_directory, "config" },
    };

    mirror_setting(&mirror, config, "core.excludesfile", default_ignore);
    mirror_setting(&mirror, config, "core.attributesfile", default_attributes);
    for (gsize i = 0; i < G_N_ELEMENTS(configs) && configs[i][0] != NULL; i++) {
        g_autofree char *path = g_build_filename(configs[i][0], configs[i][1], NULL);

        mirror_config(&mirror, config, path);
    }
    mirror_environment(&mirror, config, environment);
    return aj_git_overrides_add_file(overrides, g_string_free(config, FALSE));
}

#include "plan/host_program.h"

#include <unistd.h>

#include "common/text.h"

/* What finds the desktop and a keyring. Others, such as PYTHONPATH, may lead to the project. */
static const char *const passed[] = {
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LC_*",
    "PATH",
    "XDG_*",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "DBUS_SESSION_BUS_ADDRESS",
    "DESKTOP_SESSION",
    "KDE_*",
    "GNOME_*",
    "WSL_*",
    "VSCODE_IPC_HOOK_CLI",
    "MOZ_ENABLE_WAYLAND",
    "GH_CONFIG_DIR",
    "GNUPGHOME",
    "GPG_TTY",
    "PASSWORD_STORE_DIR",
    "TERM",
    "*_proxy",
    "*_PROXY",
};

gboolean aj_host_path_is_safe(const AjFileMap *files, const char *path)
{
    g_autoptr(AjResolver) resolver = aj_resolver_new();
    g_auto(AjResolved) place = { 0 };

    if (*path != '/')
        return FALSE;
    aj_resolve(resolver, path, &place);
    return aj_file_map_untrusted_link(files, &place) == NULL &&
           !aj_file_map_is_tainted(files, place.real, G_MAXINT64 - 1);
}

/* A list with colons, such as PATH, which often has a directory of the project's. */
static char *keep_out_of_reach(const AjFileMap *files, const char *list)
{
    g_auto(GStrv) paths = g_strsplit(list != NULL ? list : "", ":", -1);
    GString *kept = g_string_new(NULL);

    for (char **path = paths; *path != NULL; path++)
        if (aj_host_path_is_safe(files, *path))
            g_string_append_printf(kept, "%s%s", kept->len > 0 ? ":" : "", *path);
    return g_string_free(kept, FALSE);
}

char *aj_host_program_find(const AjFileMap *files, const char *name)
{
    g_autofree char *search_path = keep_out_of_reach(files, g_getenv("PATH"));
    g_auto(GStrv) directories = g_strsplit(*name == '/' ? "/" : search_path, ":", -1);

    for (char **directory = directories; *directory != NULL; directory++) {
        g_autofree char *path = g_build_filename(*directory, name, NULL);

        if (access(path, X_OK) == 0 && g_file_test(path, G_FILE_TEST_IS_REGULAR) &&
            aj_host_path_is_safe(files, path))
            return g_steal_pointer(&path);
    }
    return NULL;
}

static gboolean is_passed(const char *name)
{
    for (gsize i = 0; i < G_N_ELEMENTS(passed); i++)
        if (aj_text_fits(passed[i], name))
            return TRUE;
    return FALSE;
}

GStrv aj_host_program_environment(const AjFileMap *files)
{
    g_auto(GStrv) names = g_listenv();
    GStrv environment = g_environ_setenv(NULL, "PATH", "/usr/bin:/bin", TRUE);

    for (char **name = names; *name != NULL; name++) {
        gboolean is_list = strcmp(*name, "PATH") == 0 || g_str_has_suffix(*name, "_DIRS") ||
                           g_str_has_suffix(*name, "_HOME") || strcmp(*name, "GNUPGHOME") == 0 ||
                           g_str_has_suffix(*name, "G_DIR") || g_str_has_suffix(*name, "STORE_DIR");
        g_autofree char *value =
            is_list ? keep_out_of_reach(files, g_getenv(*name)) : g_strdup(g_getenv(*name));

        if (is_passed(*name) && *value != '\0')
            environment = g_environ_setenv(environment, *name, value, TRUE);
    }
    return environment;
}

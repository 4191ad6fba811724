#include "plan/host_program.h"

#include <signal.h>
#include <unistd.h>

#include "common/text.h"

/*
 * The variables that a program needs to find the desktop and a keyring. Others, such as PYTHONPATH,
 * may point into the project.
 */
static const char passed[] =
    "HOME|USER|LOGNAME|LANG|PATH|TERM|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS|"
    "DESKTOP_SESSION|VSCODE_IPC_HOOK_CLI|MOZ_ENABLE_WAYLAND|GH_CONFIG_DIR|GNUPGHOME|GPG_TTY|"
    "PASSWORD_STORE_DIR|(LC|XDG|KDE|GNOME|WSL)_.*|.*_(proxy|PROXY)";

/* Passed variables with these names hold paths. Those that a jail could write are removed. */
static const char holding_paths[] =
    "PATH|GNUPGHOME|.*(_DIRS|_HOME|G_DIR|STORE_DIR)|(KDE|GNOME)_.*(DIR.*|HOME)";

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

/* Filters a colon-separated list such as PATH, which often names a directory in the project. */
static char *keep_safe_paths(const AjFileMap *files, const char *list)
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
    g_autofree char *search_path = keep_safe_paths(files, g_getenv("PATH"));
    g_auto(GStrv) directories = g_strsplit(*name == '/' ? "/" : search_path, ":", -1);

    for (char **directory = directories; *directory != NULL; directory++) {
        g_autofree char *path = g_build_filename(*directory, name, NULL);

        if (access(path, X_OK) == 0 && g_file_test(path, G_FILE_TEST_IS_REGULAR) &&
            aj_host_path_is_safe(files, path))
            return g_steal_pointer(&path);
    }
    return NULL;
}

/* Returns the value that a host program gets for a variable, or NULL. */
static char *filter_variable(const AjFileMap *files, const char *name)
{
    if (!aj_text_matches(passed, name))
        return NULL;
    return aj_text_matches(holding_paths, name) ? keep_safe_paths(files, g_getenv(name))
                                                : g_strdup(g_getenv(name));
}

GStrv aj_host_program_environment(const AjFileMap *files)
{
    g_auto(GStrv) names = g_listenv();
    GStrv environment = g_environ_setenv(NULL, "PATH", "/usr/bin:/bin", TRUE);

    for (char **name = names; *name != NULL; name++) {
        g_autofree char *value = filter_variable(files, *name);

        if (value != NULL && *value != '\0')
            environment = g_environ_setenv(environment, *name, value, TRUE);
    }
    return environment;
}

void aj_host_program_detach(G_GNUC_UNUSED gpointer unused)
{
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid();
}

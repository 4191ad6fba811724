#include "jail/prompt.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"
#include "jail/prompt_scripts.h"
#include "plan/environment.h"

#define DIRECTORY ".agentjail-prompt"

char *aj_prompt_directory(const AjLaunch *launch)
{
    return launch->plan->features & AJ_HAS_MOUNTS
               ? g_strdup("/" DIRECTORY)
               : g_build_filename(launch->storage.scratch, "run", DIRECTORY, NULL);
}

static gboolean write_script(int directory, const char *name, const char *text)
{
    aj_autofd int fd = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);

    return fd >= 0 && aj_fd_write_all(fd, text, strlen(text));
}

gboolean aj_prompt_place(AjWalls *walls, int parent, GError **error)
{
    const char *path = walls->launch->plan->features & AJ_HAS_MOUNTS ? DIRECTORY : "run/" DIRECTORY;
    aj_autofd int directory = aj_tree_make(parent, path, S_IFDIR);

    if (directory < 0 || !write_script(directory, "bashrc", AJ_PROMPT_BASH) ||
        !write_script(directory, ".zshenv", AJ_PROMPT_ZSH) ||
        !write_script(directory, "prompt.fish", AJ_PROMPT_FISH))
        return aj_fail_errno(error, "cannot give the jail its %s", DIRECTORY);
    return aj_landlock_allow(&walls->landlock, directory, AJ_ACCESS_READ, DIRECTORY, error);
}

char *aj_prompt_mark(const AjLaunch *launch)
{
    /* A run's name has no character that a shell would expand. */
    return launch->name == NULL ? g_strdup("(jail) ") : g_strdup_printf("(jail:%s) ", launch->name);
}

/* Any other argument is a script, or the text after -c. */
static gboolean has_only_options(char *const *command)
{
    for (command++; *command != NULL; command++)
        if (**command != '-')
            return FALSE;
    return TRUE;
}

static void insert_option(GStrv *command, const char *option, const char *value)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

    g_strv_builder_add_many(builder, **command, option, value, NULL);
    g_strv_builder_addv(builder, (const char **)*command + 1);
    g_strfreev(*command);
    *command = g_strv_builder_end(builder);
}

void aj_prompt_apply(const char *directory, const char *mark, GStrv *command, GStrv *environment)
{
    g_autofree char *shell = g_path_get_basename(**command);

    if (!has_only_options(*command))
        return;

    if (strcmp(shell, "bash") == 0) {
        g_autofree char *script = g_build_filename(directory, "bashrc", NULL);

        insert_option(command, "--rcfile", script);
    } else if (strcmp(shell, "fish") == 0) {
        g_autofree char *quoted = g_shell_quote(directory);
        g_autofree char *line = g_strdup_printf("source %s/prompt.fish", quoted);

        insert_option(command, "--init-command", line);
    } else if (strcmp(shell, "zsh") == 0) {
        const char *own = g_environ_getenv(*environment, "ZDOTDIR");

        aj_environment_set(environment, "AGENTJAIL_ZDOTDIR", own != NULL ? own : "");
        aj_environment_set(environment, "ZDOTDIR", directory);
    } else if (strcmp(shell, "sh") == 0 || strcmp(shell, "dash") == 0) {
        const char *own = g_environ_getenv(*environment, "PS1");
        g_autofree char *prompt = g_strconcat(mark, own != NULL ? own : "$ ", NULL);

        aj_environment_set(environment, "PS1", prompt);
    } else {
        return;
    }
    aj_environment_set(environment, "AGENTJAIL_PROMPT", mark);
}

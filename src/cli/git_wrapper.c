#include "cli/git_wrapper.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "common/tree.h"
#include "policy/commands.h"
#include "protocol/stand_in_protocol.h"

/* Like rename(), but moves a directory file by file if it has to, into one that may exist. */
static gboolean move(int from, const char *name, int to, const char *new_name)
{
    struct stat status;

    if (renameat(from, name, to, new_name) == 0)
        return TRUE;
    if ((errno != EXDEV && errno != ENOTEMPTY && errno != EEXIST && errno != EACCES) ||
        fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(status.st_mode) ||
        (mkdirat(to, new_name, S_IRWXU) < 0 && errno != EEXIST))
        return FALSE;

    mode_t mode = status.st_mode & ALLPERMS;
    aj_autofd int source = aj_tree_open(from, name, O_PATH | O_DIRECTORY);
    aj_autofd int target = aj_tree_open(to, new_name, O_PATH | O_DIRECTORY);
    g_autoptr(GPtrArray) names =
        fchmodat(from, name, mode | S_IRWXU, 0) < 0 || fchmodat(to, new_name, S_IRWXU, 0) < 0
            ? NULL
            : aj_tree_list(source);
    gboolean is_moved = names != NULL;

    for (guint i = 0; is_moved && i < names->len; i++)
        is_moved = move(source, names->pdata[i], target, names->pdata[i]);
    is_moved = is_moved && unlinkat(from, name, AT_REMOVEDIR) == 0;

    int failure = errno;
    if (fchmodat(to, new_name, mode, 0) < 0 || (!is_moved && fchmodat(from, name, mode, 0) < 0))
        return FALSE;
    errno = failure;
    return is_moved;
}

/* The second move is also what puts the files back if the first stops half-way. */
static void make_anew(int start, const char *operand)
{
    g_autofree char *path = g_strdup(operand);

    for (gsize end = strlen(path); end > 1 && path[end - 1] == '/'; end--)
        path[end - 1] = '\0';

    g_autofree char *above = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *spare = g_strdup_printf("%.200s.moving-%08x", name, g_random_int());
    aj_autofd int parent = openat(start, above, O_PATH | O_DIRECTORY | O_CLOEXEC);
    aj_autofd int directory = aj_tree_open(parent, name, O_PATH | O_DIRECTORY);

    if (directory < 0 || aj_text_matches("\\.\\.?|\\.git", name))
        return;
    if (!move(parent, name, parent, spare) && faccessat(parent, spare, F_OK, 0) < 0)
        return;
    if (!move(parent, spare, parent, name))
        aj_say("a part of %s is now in %s/%s (%s); move it back", path, above, spare,
               g_strerror(errno));
}

/* An unprivileged overlay cannot rename a directory that existed at its start. */
static void prepare_move(char **arguments, char **subcommand)
{
    g_autoptr(GPtrArray) operands = aj_commands_list_operands(subcommand);
    aj_autofd int start = open(".", O_PATH | O_CLOEXEC);

    for (char **option = arguments; option + 1 < subcommand; option++) {
        if (strcmp(*option, "-C") != 0 || **++option == '\0')
            continue;

        aj_autofd int before = start;
        start = openat(before, *option, O_PATH | O_CLOEXEC);
    }
    for (char **option = subcommand; *option != NULL && strcmp(*option, "--") != 0; option++)
        if (aj_text_matches("-[fkv]*n[fkvn]*|--dry-run", *option))
            return;
    /* The first is "mv", and the last is the destination. */
    for (guint i = 1; i + 1 < operands->len; i++)
        make_anew(start, operands->pdata[i]);
}

/*
 * `git reset --hard` replaces each file whose inode is not the one in the index, and a mask cannot
 * be replaced. If this fails, git's own error follows.
 */
static void refresh_index(const char *git, char **argv, char **subcommand)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

    g_strv_builder_add(builder, git);
    for (; argv < subcommand; argv++)
        g_strv_builder_add(builder, *argv);
    g_strv_builder_add_many(builder, "update-index", "-q", "--unmerged", "--ignore-submodules",
                            "--refresh", NULL);

    g_auto(GStrv) command = g_strv_builder_end(builder);
    g_spawn_sync(NULL, command, NULL,
                 G_SPAWN_FILE_AND_ARGV_ZERO | G_SPAWN_STDOUT_TO_DEV_NULL |
                     G_SPAWN_STDERR_TO_DEV_NULL,
                 NULL, NULL, NULL, NULL, NULL, NULL);
}

int aj_git_wrapper_run(const char *link, char **argv, GError **error)
{
    g_autofree char *git = g_strconcat(link, AJ_UNWRAPPED, NULL);
    char **subcommand = aj_commands_skip_git_options(argv + 1);
    g_autofree char *directory = g_get_current_dir();
    sigset_t all;
    sigset_t before;

    if (g_strcmp0(*subcommand, "mv") == 0) {
        /* Ctrl-C must not leave a directory in two parts. */
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, &before);
        prepare_move(argv + 1, subcommand);
        sigprocmask(SIG_SETMASK, &before, NULL);
    } else {
        refresh_index(git, argv, subcommand);
    }

    /* The working directory may have been made anew too. */
    if (chdir(directory) == 0 || errno == ENOENT)
        execv(git, argv);
    aj_fail_errno(error, "cannot run git in %s", directory);
    return AJ_EXIT_CANNOT_RUN;
}

#include "host/pid_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"

enum {
    MAX_PID_FILES = 100,
};

typedef struct {
    gboolean (*is_shared)(const char *path, gconstpointer data);
    gconstpointer data;
    GHashTable *directories;
    GHashTable *pids; /* as each process knows its own, since it may be in another jail */
} Search;

static gboolean read_shared_link(const Search *search, int directory, const char *name,
                                 char target[PATH_MAX])
{
    gssize length = readlinkat(directory, name, target, PATH_MAX - 1);

    target[MAX(length, 0)] = '\0';
    return *target == '/' && search->is_shared(target, search->data);
}

static void note_process(const Search *search, int proc, const char *name)
{
    g_autofree char *link = g_strconcat(name, "/cwd", NULL);
    char path[PATH_MAX];

    if (!read_shared_link(search, proc, link, path))
        return;

    aj_autofd int process = aj_tree_open(proc, name, O_PATH);
    g_autoptr(GString) status = aj_tree_read(process, "status", G_MAXUINT16);
    const char *ids = status == NULL ? NULL : aj_text_after_key(status->str, "NSpid:");
    const char *innermost = ids == NULL ? NULL : memrchr(ids, '\t', strcspn(ids, "\n"));

    if (innermost == NULL)
        return;
    g_hash_table_add(search->pids, GINT_TO_POINTER(strtol(innermost, NULL, 10)));
    g_hash_table_add(search->directories, g_strdup(path));

    aj_autofd int fds = aj_tree_open(process, "fd", O_PATH);
    g_autoptr(GPtrArray) numbers = aj_tree_list(fds);
    struct stat mode;

    /* The link of a descriptor is writable if the descriptor is. */
    for (guint i = 0; numbers != NULL && i < numbers->len; i++)
        if (read_shared_link(search, fds, numbers->pdata[i], path) &&
            fstatat(fds, numbers->pdata[i], &mode, AT_SYMLINK_NOFOLLOW) == 0 &&
            (mode.st_mode & S_IWUSR) && aj_path_pop(path))
            g_hash_table_add(search->directories, g_strdup(path));
}

static void search_directory(const Search *search, const char *path, GArray *files)
{
    aj_autofd int directory = aj_tree_open(AT_FDCWD, path, O_PATH);
    g_autoptr(GPtrArray) names = aj_tree_list(directory);

    for (guint i = 0; names != NULL && i < names->len && files->len < MAX_PID_FILES; i++) {
        const char *name = names->pdata[i];
        char start[16] = "";

        if (strcasestr(name, "pid") == NULL && strcasestr(name, "lock") == NULL)
            continue;

        aj_autofd int fd = aj_tree_open_file(directory, name);
        pid_t pid = read(fd, start, sizeof start - 1) > 0 ? (pid_t)strtol(start, NULL, 10) : 0;

        if (pid > 1 && g_hash_table_contains(search->pids, GINT_TO_POINTER(pid)))
            g_array_append_vals(files, &(AjPidFile){ g_build_filename(path, name, NULL), pid }, 1);
    }
}

static void pid_file_clear(gpointer file)
{
    g_free(((AjPidFile *)file)->path);
}

GArray *aj_pid_files_find(gboolean (*is_shared)(const char *path, gconstpointer data),
                          gconstpointer data)
{
    g_autoptr(GHashTable) directories =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) pids = g_hash_table_new(NULL, NULL);
    Search search = { is_shared, data, directories, pids };
    GArray *files = g_array_new(FALSE, FALSE, sizeof(AjPidFile));
    DIR *proc = opendir("/proc");
    pid_t self = getpid();

    for (const struct dirent *entry; proc != NULL && (entry = readdir(proc)) != NULL;)
        if (g_ascii_isdigit(*entry->d_name) && strtol(entry->d_name, NULL, 10) != self)
            note_process(&search, dirfd(proc), entry->d_name);
    if (proc != NULL)
        closedir(proc);

    g_autoptr(GList) paths = g_hash_table_get_keys(directories);
    for (const GList *path = paths; path != NULL; path = path->next)
        search_directory(&search, path->data, files);
    g_array_set_clear_func(files, pid_file_clear);
    return files;
}

/* The child stays as a zombie: with no exit signal, an ordinary wait() does not reap it. */
gboolean aj_pid_reserve(pid_t pid)
{
    struct clone_args arguments = { .set_tid = (guintptr)&pid, .set_tid_size = 1 };
    long child = syscall(SYS_clone3, &arguments, sizeof arguments);
    siginfo_t ended;

    if (child == 0)
        _exit(0);
    return child < 0 ? errno == EEXIST
                     : waitid(P_PID, pid, &ended, WEXITED | WNOWAIT | __WALL) == 0;
}

char *aj_pid_file_warning(const char *path)
{
    return g_strdup_printf("%s names a running process, which looks dead from the jail; do not "
                           "start that server again inside, or stop it first",
                           path);
}

#include "store/scratch.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"

enum {
    REMOVAL_ATTEMPTS = 20,
    REMOVAL_PAUSE_US = 50000,
};

static int open_directory(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

G_NORETURN static void run_janitor(int run_pipe, const char *parent_path, const char *name)
{
    sigset_t all;
    char nothing;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        aj_fd_redirect_to_null(fd);

    if (!aj_fd_close_others(&run_pipe, 1) || read(run_pipe, &nothing, 1) != 0)
        _exit(1);

    /* After a SIGKILL the jail may still be dying, and writing. */
    int parent = open_directory(AT_FDCWD, parent_path);
    for (int i = 0; i < REMOVAL_ATTEMPTS && !aj_tree_remove(parent, name); i++)
        g_usleep(REMOVAL_PAUSE_US);
    _exit(0);
}

static gboolean start_janitor(AjScratch *scratch, const char *parent, const char *name)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return FALSE;

    aj_autofd int waiting_end = ends[0];
    scratch->run_pipe = ends[1];
    scratch->janitor = fork();
    if (scratch->janitor == 0)
        run_janitor(waiting_end, parent, name);
    /* A kill of our process group can still hit the new janitor. The sweep then cleans up. */
    return scratch->janitor > 0;
}

static gboolean create_locked(AjScratch *scratch, const char *parent_path, const char *name)
{
    /* The shared lock keeps a sweep from seeing the new directory before it is locked. */
    aj_autofd int parent = open_directory(AT_FDCWD, parent_path);

    if (parent < 0 || flock(parent, LOCK_SH) < 0 || mkdirat(parent, name, S_IRWXU) < 0)
        return FALSE;
    scratch->lock = open_directory(parent, name);
    return scratch->lock >= 0 && flock(scratch->lock, LOCK_EX) == 0;
}

AjScratch *aj_scratch_new(const AjStore *store, const char *run_id, GError **error)
{
    g_autofree char *parent = aj_store_make(store, AJ_STORE_CACHE, "scratch", error);
    if (parent == NULL)
        return NULL;

    g_autoptr(AjScratch) scratch = g_new(AjScratch, 1);
    *scratch = (AjScratch){ g_build_filename(parent, run_id, NULL), -1, -1, -1 };
    if (start_janitor(scratch, parent, run_id) && create_locked(scratch, parent, run_id))
        return g_steal_pointer(&scratch);

    aj_fail_errno(error, "cannot make the scratch directory %s", scratch->path);
    aj_error_add_cure(error, "make room there, or use scratch = memory");
    return NULL;
}

void aj_scratch_free(AjScratch *scratch)
{
    aj_fd_clear(&scratch->run_pipe);
    if (scratch->janitor > 0)
        TEMP_FAILURE_RETRY(waitpid(scratch->janitor, NULL, 0));
    if (scratch->lock >= 0)
        aj_tree_remove(AT_FDCWD, scratch->path); /* The janitor may have been killed. */
    aj_fd_clear(&scratch->lock);
    g_free(scratch->path);
    g_free(scratch);
}

void aj_scratch_sweep(const AjStore *store)
{
    g_autofree char *path = g_build_filename(store->paths[AJ_STORE_CACHE], "scratch", NULL);
    aj_autofd int parent = open_directory(AT_FDCWD, path);

    if (parent < 0 || flock(parent, LOCK_EX | LOCK_NB) < 0)
        return;

    g_autoptr(GPtrArray) names = aj_tree_list(parent);
    flock(parent, LOCK_UN); /* Each listed directory is locked by now if it is in use. */
    for (guint i = 0; names != NULL && i < names->len; i++) {
        aj_autofd int lock = open_directory(parent, names->pdata[i]);

        if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
            aj_tree_remove(parent, names->pdata[i]);
    }
}

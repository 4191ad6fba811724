#include "host/cgroup.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "common/tree.h"
#include "host/scope.h"

#define PREFIX "agentjail-"

enum {
    MAX_FILE_BYTES = 65536,
    MAX_ATTEMPTS = 20,
};

static const struct {
    AjControllers controller;
    const char *name;
} controller_names[] = {
    { AJ_CONTROLLER_MEMORY, "memory" },
    { AJ_CONTROLLER_CPU, "cpu" },
    { AJ_CONTROLLER_PIDS, "pids" },
};

static int open_directory(int parent, const char *path)
{
    return openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int open_in_hierarchy(const char *path)
{
    /* Systems that still use version 1 mount version 2 at the second path. */
    static const char *const mounts[] = { "/sys/fs/cgroup", "/sys/fs/cgroup/unified" };
    struct statfs system;

    for (gsize i = 0; i < G_N_ELEMENTS(mounts); i++) {
        g_autofree char *whole = g_strconcat(mounts[i], path, NULL);

        if (statfs(mounts[i], &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC)
            return open_directory(AT_FDCWD, whole);
    }
    return -1;
}

/* Opens this process's cgroup, or returns -1 if it is not delegated to the user. */
static int open_own(void)
{
    aj_autofd int list = open("/proc/self/cgroup", O_RDONLY | O_CLOEXEC);
    g_autoptr(GString) text = list < 0 ? NULL : aj_fd_read_all(list, MAX_FILE_BYTES);
    char *path = text == NULL ? NULL : (char *)aj_text_after_key(text->str, "0::");
    struct stat status;

    if (path == NULL)
        return -1;
    path[strcspn(path, "\n")] = '\0';

    aj_autofd int fd = open_in_hierarchy(path);
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_uid != geteuid() ||
        faccessat(fd, "cgroup.procs", W_OK, 0) < 0)
        return -1;
    return aj_fd_steal(&fd);
}

static AjControllers read_controllers(int directory, const char *file)
{
    g_autoptr(GString) text = aj_tree_read(directory, file, MAX_FILE_BYTES);
    g_auto(GStrv) names = g_strsplit_set(text == NULL ? "" : text->str, " \n", -1);
    AjControllers found = 0;

    for (gsize i = 0; i < G_N_ELEMENTS(controller_names); i++)
        if (g_strv_contains((const char *const *)names, controller_names[i].name))
            found |= controller_names[i].controller;
    return found;
}

AjCgroupSite aj_cgroup_choose_site(AjControllers needed)
{
    aj_autofd int own = open_own();
    AjCgroupSite here = { AJ_CGROUP_NOWHERE, 0 };

    if (own >= 0)
        here = (AjCgroupSite){ AJ_CGROUP_HERE, read_controllers(own, "cgroup.subtree_control") };
    if ((own >= 0 && (needed & ~here.controllers) == 0) || !aj_scope_is_offered())
        return here;

    g_autofree char *path =
        g_strdup_printf("/user.slice/user-%u.slice/user@%u.service", geteuid(), geteuid());
    aj_autofd int manager = open_in_hierarchy(path);
    AjCgroupSite scope = { AJ_CGROUP_IN_SCOPE, read_controllers(manager, "cgroup.controllers") };

    return manager >= 0 && (own < 0 || (needed & scope.controllers & ~here.controllers)) ? scope
                                                                                         : here;
}

static gboolean write_file(int directory, const char *file, const char *text, GError **error)
{
    aj_autofd int fd = openat(directory, file, O_WRONLY | O_CLOEXEC);

    return (fd >= 0 && aj_fd_write_all(fd, text, strlen(text))) ||
           aj_fail_errno(error, "cannot set the cgroup's %s", file);
}

/* Moves us to a child cgroup, since only a cgroup without processes can enable controllers. */
static gboolean divide_scope(int scope, GError **error)
{
    AjControllers delegated = read_controllers(scope, "cgroup.controllers");
    g_autoptr(GString) enabling = g_string_new(NULL);

    for (gsize i = 0; i < G_N_ELEMENTS(controller_names); i++)
        if (delegated & controller_names[i].controller)
            g_string_append_printf(enabling, "+%s ", controller_names[i].name);

    if (mkdirat(scope, "supervisor", ACCESSPERMS) < 0)
        return aj_fail_errno(error, "cannot divide the scope");
    return write_file(scope, "supervisor/cgroup.procs", "0", error) &&
           write_file(scope, "cgroup.subtree_control", enabling->str, error);
}

static void destroy(AjCgroup *cgroup)
{
    if (cgroup->name != NULL)
        unlinkat(cgroup->parent, cgroup->name, AT_REMOVEDIR);
    g_clear_pointer(&cgroup->name, g_free);
    aj_fd_clear(&cgroup->fd);
    aj_fd_clear(&cgroup->lock);
}

/* Retries, since another run's aj_cgroup_sweep() may remove a new cgroup before it is locked. */
gboolean aj_cgroup_renew(AjCgroup *cgroup, GError **error)
{
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        destroy(cgroup);
        cgroup->name = g_strdup_printf(PREFIX "%08x%08x", g_random_int(), g_random_int());
        if (mkdirat(cgroup->parent, cgroup->name, S_IRWXU | S_IXGRP | S_IXOTH) < 0)
            break;

        cgroup->fd = open_directory(cgroup->parent, cgroup->name);
        cgroup->lock = open_directory(cgroup->parent, cgroup->name);
        if (cgroup->fd >= 0 && flock(cgroup->lock, LOCK_EX | LOCK_NB) == 0 &&
            faccessat(cgroup->parent, cgroup->name, F_OK, 0) == 0) {
            cgroup->controllers = read_controllers(cgroup->fd, "cgroup.controllers");
            return TRUE;
        }
    }
    return aj_fail_errno(error, "cannot make a cgroup");
}

AjCgroup *aj_cgroup_new(AjCgroupSite site, const char *run, GError **error)
{
    g_autoptr(AjCgroup) cgroup = g_new(AjCgroup, 1);
    gboolean in_scope = site.place == AJ_CGROUP_IN_SCOPE;
    g_autofree char *unit = g_strconcat(PREFIX, run, NULL);

    *cgroup = (AjCgroup){ -1, 0, -1, -1, NULL };
    if (in_scope && !aj_scope_enter(unit, error))
        return NULL;

    cgroup->parent = open_own();
    if (cgroup->parent < 0) {
        aj_fail(error, "no cgroup is delegated to you here");
        return NULL;
    }
    if ((in_scope && !divide_scope(cgroup->parent, error)) || !aj_cgroup_renew(cgroup, error))
        return NULL;
    return g_steal_pointer(&cgroup);
}

void aj_cgroup_free(AjCgroup *cgroup)
{
    destroy(cgroup);
    aj_fd_clear(&cgroup->parent);
    g_free(cgroup);
}

gboolean aj_cgroup_write(const AjCgroup *cgroup, const char *file, GError **error,
                         const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return write_file(cgroup->fd, file, text, error);
}

gint64 aj_cgroup_read(const AjCgroup *cgroup, const char *file, const char *key)
{
    g_autoptr(GString) text = aj_tree_read(cgroup->fd, file, MAX_FILE_BYTES);
    g_autofree char *start = g_strconcat(key == NULL ? "" : key, key == NULL ? "" : " ", NULL);

    return text == NULL ? 0 : aj_text_number_after_key(text->str, start);
}

gboolean aj_cgroup_freeze(const AjCgroup *cgroup, gboolean frozen)
{
    if (!aj_cgroup_write(cgroup, "cgroup.freeze", NULL, "%d", frozen))
        return FALSE;
    /* A process that is still in a system call freezes at its end. */
    for (int i = 0; frozen && i < 100 && aj_cgroup_read(cgroup, "cgroup.events", "frozen ") == 0;
         i++)
        g_usleep(100);
    return TRUE;
}

void aj_cgroup_sweep(void)
{
    aj_autofd int own = open_own();
    g_autoptr(GPtrArray) names = own < 0 ? NULL : aj_tree_list(own);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        const char *name = names->pdata[i];
        aj_autofd int lock =
            g_str_has_prefix(name, PREFIX) && !strchr(name, '.') ? open_directory(own, name) : -1;

        if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0)
            unlinkat(own, name, AT_REMOVEDIR);
    }
}

#include "jail/limit_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdint.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "host/mount.h"

#define CGROUP_PATH "/sys/fs/cgroup"

enum {
    READ_ONLY = AJ_MOUNT_INERT | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY,
};

/* In the units of an AjLimit. */
typedef struct {
    gint64 memory;
    gint64 cpus;
} Amounts;

/* Java before 25 reads this to tell the version of cgroups. Hierarchy 0 means version 2. */
static const char controllers[] = "#subsys_name\thierarchy\tnum_cgroups\tenabled\n"
                                  "cpuset\t0\t1\t1\ncpu\t0\t1\t1\ncpuacct\t0\t1\t1\n"
                                  "blkio\t0\t1\t1\nmemory\t0\t1\t1\npids\t0\t1\t1\n";

/*
 * The agents' default of 75% is not shown. Default heaps fit into it, and a runtime that saw it
 * would fail on a build that works outside. A limit by affinity shows by itself.
 */
static gboolean is_shown(const AjLimit *limit)
{
    return (limit->method == AJ_METHOD_CGROUP || limit->method == AJ_METHOD_WATCHDOG) &&
           !aj_rule_is_built_in(limit->rule);
}

/*
 * Returns the limits of a container that agentjail runs in, which the jail must see too. The top
 * cgroup of a whole machine has no such files.
 */
static Amounts read_outer_limits(void)
{
    g_autoptr(GString) memory = aj_tree_read(AT_FDCWD, CGROUP_PATH "/memory.max", 64);
    g_autoptr(GString) cpus = aj_tree_read(AT_FDCWD, CGROUP_PATH "/cpu.max", 64);
    char *rest = NULL;
    /* The word "max" reads as 0. */
    gint64 bytes = memory == NULL ? 0 : g_ascii_strtoll(memory->str, NULL, 10);
    gint64 quota = cpus == NULL ? 0 : g_ascii_strtoll(cpus->str, &rest, 10);
    gint64 period = quota <= 0 ? 0 : g_ascii_strtoll(rest, NULL, 10);

    return (Amounts){ bytes > 0 ? bytes : AJ_NO_LIMIT,
                      period > 0 ? quota * 1000 / period : AJ_NO_LIMIT };
}

static gboolean put(int staging, const char *path, const char *content)
{
    g_autoptr(GString) text = g_string_new(content);

    return aj_tree_replace(staging, path, S_IRUSR, aj_tree_fill_lazily, text);
}

static gboolean cover(int target, int staging, const char *name)
{
    aj_autofd int source = aj_tree_open(staging, name, O_PATH);
    aj_autofd int tree = source < 0 ? -1 : aj_mount_clone(source, READ_ONLY);

    return tree >= 0 && aj_mount_attach(tree, target);
}

/* Writes the files that a cgroup with these limits would have. */
static gboolean write_limits(Amounts amounts, int staging)
{
    g_autofree char *bytes = amounts.memory == AJ_NO_LIMIT
                                 ? g_strdup("max\n")
                                 : g_strdup_printf("%jd\n", (intmax_t)amounts.memory);
    g_autofree char *share = amounts.cpus == AJ_NO_LIMIT
                                 ? g_strdup("max 100000\n")
                                 : g_strdup_printf("%jd 100000\n", (intmax_t)amounts.cpus * 100);

    return put(staging, "cgroup/cgroup.controllers", "cpu memory\n") &&
           put(staging, "cgroup/cpu.max", share) && put(staging, "cgroup/memory.max", bytes) &&
           put(staging, "cgroup/memory.high", bytes) &&
           put(staging, "cgroup/memory.swap.max", "0\n") &&
           /* Node reads these two if the machine has any cgroups of version 1. */
           put(staging, "cgroup/memory/memory.limit_in_bytes", bytes) &&
           put(staging, "cgroup/memory/memory.soft_limit_in_bytes", bytes);
}

/* The supervisor closes the pipe when it has moved us into the jail's cgroup, if there is one. */
static gboolean await_cgroup(const AjWalls *walls, GError **error)
{
    int ends[2];
    char byte;

    if (!aj_walls_require(pipe2(ends, O_CLOEXEC) == 0, "make a pipe", error))
        return FALSE;

    aj_autofd int reply = ends[0];
    return aj_walls_send(walls, AJ_INIT_WANTS_CGROUP, 0, ends[1], error) &&
           aj_walls_require(TEMP_FAILURE_RETRY(read(reply, &byte, 1)) == 0,
                            "hear from the supervisor", error);
}

/* Whether a rule hides the directory, or shows a part of the host's that we would cover. */
static gboolean is_ruled(const AjPlan *plan)
{
    const AjGrant *grant = aj_file_map_lookup(plan->files, CGROUP_PATH);

    for (guint i = 0; i < plan->layout->mounts->len; i++)
        if (aj_path_beneath(((const AjMount *)plan->layout->mounts->pdata[i])->path, CGROUP_PATH))
            return TRUE;
    return grant != NULL && grant->verdict == AJ_VERDICT_HIDE;
}

static int mount_cgroup(int root)
{
    const char *path = aj_path_beneath(CGROUP_PATH, "/");
    /* Under a grant of /sys the directory is the host's. */
    aj_autofd int target = aj_tree_open(root, path, O_PATH);

    if (target < 0)
        target = aj_tree_make(root, path, S_IFDIR);
    /* In a new namespace, the cgroup that we are in now is the root. */
    return target < 0 || unshare(CLONE_NEWCGROUP) < 0
               ? -1
               : aj_mount_new_at(target, "cgroup2", READ_ONLY, NULL);
}

gboolean aj_limit_files_place(const AjWalls *walls, int root, int staging, GError **error)
{
    const AjLimit *memory = &walls->launch->limits->of[AJ_LIMIT_MEMORY];
    const AjLimit *cpus = &walls->launch->limits->of[AJ_LIMIT_CPUS];
    Amounts outer = read_outer_limits();
    gboolean has_outer = outer.memory != AJ_NO_LIMIT || outer.cpus != AJ_NO_LIMIT;

    if ((!is_shown(memory) && !is_shown(cpus) && !has_outer) || is_ruled(walls->launch->plan))
        return TRUE;
    if (!await_cgroup(walls, error))
        return FALSE;

    aj_autofd int cgroup = mount_cgroup(root);
    if (cgroup < 0) {
        aj_say("warning: programs will not see their limits, so give them heap sizes that fit: "
               "cannot mount " CGROUP_PATH ": %s",
               g_strerror(errno));
        return TRUE;
    }

    /* If that cgroup lacks a limit it is covered. Java and Go still need its line in mountinfo. */
    gboolean is_complete = memory->method != AJ_METHOD_WATCHDOG && !has_outer;
    Amounts least = { MIN(is_shown(memory) ? memory->amount : AJ_NO_LIMIT, outer.memory),
                      MIN(cpus->amount, outer.cpus) };
    aj_autofd int list = aj_tree_open(root, "proc/cgroups", O_PATH);
    return aj_walls_require(
        (is_complete || (write_limits(least, staging) && cover(cgroup, staging, "cgroup"))) &&
            (list < 0 || (put(staging, "cgroups", controllers) && cover(list, staging, "cgroups"))),
        "show the jail its limits", error);
}

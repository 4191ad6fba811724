#include "helpers/attach/checks.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/nsfs.h>
#include <linux/openat2.h>
#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The caller may have mounted anything anywhere, in a namespace of its own. */
static int open_on_same_mount(int directory, const char *name)
{
    struct open_how how = { .flags = O_RDONLY, .resolve = RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS };

    return syscall(SYS_openat2, directory, name, &how, sizeof how);
}

const char *aj_check_cgroup(int cgroup)
{
    struct statfs system;
    struct stat status;
    char events[128] = "";

    if (fstatfs(cgroup, &system) < 0 || system.f_type != CGROUP2_SUPER_MAGIC ||
        fstat(cgroup, &status) < 0 || !S_ISDIR(status.st_mode))
        return "the first descriptor is not a cgroup";
    if (status.st_uid != getuid())
        return "the cgroup is another user's";

    int fd = open_on_same_mount(cgroup, "cgroup.events");
    if (fd < 0 || read(fd, events, sizeof events - 1) < 0 || !strstr(events, "populated 0\n"))
        return "the cgroup has processes in it";
    close(fd);
    return NULL;
}

const char *aj_check_socket(int socket, __u64 *namespace_cookie)
{
    socklen_t length = sizeof *namespace_cookie;
    uid_t maker = (uid_t)-1;
    struct stat status;

    if (fstat(socket, &status) < 0 || !S_ISSOCK(status.st_mode))
        return "the second descriptor is not a socket";
    if (getsockopt(socket, SOL_SOCKET, SO_NETNS_COOKIE, namespace_cookie, &length) < 0)
        return "this kernel is too old";

    int network = ioctl(socket, SIOCGSKNS);
    int user = network < 0 ? -1 : ioctl(network, NS_GET_USERNS);

    /*
     * Walks up the user namespaces. NS_GET_PARENT fails with EPERM on our own, so `maker` ends as
     * the owner of its direct child.
     */
    for (int parent; user >= 0 && (parent = ioctl(user, NS_GET_PARENT)) >= 0; user = parent) {
        if (ioctl(user, NS_GET_OWNER_UID, &maker) < 0)
            return "cannot examine the socket's namespace";
        close(user);
    }
    if (user < 0 || errno != EPERM)
        return "cannot examine the socket's namespace";
    return maker == getuid() ? NULL
                             : "the socket is not in a network namespace of the caller's own";
}

/* Unless `effective`, counts only programs that a child cgroup cannot override. -1 on failure. */
static long count_programs(int cgroup, enum bpf_attach_type type, int effective)
{
    __u32 flags = 0;
    __u32 count = 0;

    if (bpf_prog_query(cgroup, type, effective ? BPF_F_QUERY_EFFECTIVE : 0, &flags, NULL, &count))
        return -1;
    return effective || (flags & BPF_F_ALLOW_MULTI) ? (long)count : 0;
}

const char *aj_check_nothing_displaced(int cgroup, enum bpf_attach_type type)
{
    long unexplained = count_programs(cgroup, type, 1);
    ino_t previous = 0;
    struct stat status;
    int level = dup(cgroup);

    if (unexplained < 0)
        return "cannot list the cgroup's programs";

    while (unexplained > 0 && level >= 0 && fstat(level, &status) == 0 &&
           status.st_ino != previous) {
        long here = count_programs(level, type, 0);
        int parent = open_on_same_mount(level, "..");

        unexplained -= here > 0 ? here : 0;
        previous = status.st_ino;
        close(level);
        level = parent;
    }
    if (level >= 0)
        close(level);
    return unexplained == 0 ? NULL : "it would displace another eBPF program on the cgroup";
}

/* The least that a launcher can do: a floor for start-up, and no sandbox to rely on. */
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MUST(call) must(call, #call)

static int must(long result, const char *call)
{
    if (result < 0)
        err(125, "%s", call);
    return (int)result;
}

static void keep_ids(unsigned uid, unsigned gid)
{
    MUST(dprintf(MUST(open("/proc/self/setgroups", O_WRONLY | O_CLOEXEC)), "deny"));
    MUST(dprintf(MUST(open("/proc/self/uid_map", O_WRONLY | O_CLOEXEC)), "%u %u 1", uid, uid));
    MUST(dprintf(MUST(open("/proc/self/gid_map", O_WRONLY | O_CLOEXEC)), "%u %u 1", gid, gid));
}

static void enter_new_root(void)
{
    static const char *const shown[] = { "/usr", "/etc" };
    static const char *const linked[] = { "usr/bin", "usr/lib", "usr/lib64" };

    MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    MUST(mount("tmpfs", "/tmp", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755"));
    MUST(chdir("/tmp"));
    for (size_t i = 0; i < sizeof shown / sizeof *shown; i++) {
        MUST(mkdir(shown[i] + 1, 0755));
        MUST(mount(shown[i], shown[i] + 1, NULL, MS_BIND | MS_REC, NULL));
    }
    for (size_t i = 0; i < sizeof linked / sizeof *linked; i++)
        MUST(symlink(linked[i], linked[i] + sizeof "usr"));
    MUST(mkdir("proc", 0755));
    MUST(mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL));
    MUST(syscall(SYS_pivot_root, ".", "."));
    MUST(umount2(".", MNT_DETACH));
    MUST(chdir("/"));
}

/* Reading is all that Landlock leaves, and seccomp refuses one call. */
static void confine(void)
{
    struct landlock_ruleset_attr handled = { .handled_access_fs =
                                                 (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1 };
    struct landlock_path_beneath_attr root = {
        LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
        MUST(open("/", O_PATH | O_CLOEXEC)),
    };
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_keyctl, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = { sizeof steps / sizeof *steps, steps };
    int ruleset = MUST(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0));

    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    MUST(syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &root, 0));
    MUST(syscall(SYS_landlock_restrict_self, ruleset, 0));
    MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

int main(int argc, char **argv)
{
    const int namespaces =
        CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS;
    struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
    unsigned uid = getuid();
    unsigned gid = getgid();
    int status;

    if (argc < 2)
        errx(125, "usage: floor COMMAND [ARG...]");
    if (MUST(syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0)) > 0) {
        MUST(wait(&status));
        return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }

    keep_ids(uid, gid);
    MUST(ioctl(MUST(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)), SIOCSIFFLAGS, &loopback));
    enter_new_root();
    confine();
    execvp(argv[1], argv + 1);
    err(127, "%s", argv[1]);
}

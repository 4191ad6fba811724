#include "host/id_filter.h"

#include <errno.h>
#include <seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/filter_builder.h"

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define SKIP(count) BPF_STMT(BPF_JMP | BPF_JA, count)
#define SKIP_IF(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, count, 0)
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

/* As an argument, this id means "leave it as it is". */
#define UNCHANGED G_MAXUINT32
/* The id that a jail sees for every user and group but its own. */
#define NOBODY 65534

/* clang-format off */
#define CALL(name, arguments) { SYS_##name, #name, arguments }
/* clang-format on */

/* A letter for each argument: u is a user, g is a group, and f is a file's group. */
static const struct {
    int number;
    const char *name;
    const char *arguments;
} calls[] = {
#ifdef SYS_chown
    CALL(chown, "-uf"),     CALL(lchown, "-uf"),
#endif
    CALL(fchown, "-uf"),    CALL(fchownat, "--uf"), CALL(setuid, "u"),    CALL(setreuid, "uu"),
    CALL(setresuid, "uuu"), CALL(setgid, "g"),      CALL(setregid, "gg"), CALL(setresgid, "ggg"),
};

static guint32 get_own_id(char letter)
{
    return letter == 'u' ? geteuid() : getegid();
}

/* libseccomp cannot compare one argument with two values, and would take milliseconds. */
static void append_check(GString *program, gboolean may_nest, gboolean reports, int number,
                         gsize argument, char letter)
{
    const guint32 refusal = SCMP_ACT_ERRNO(EPERM);
    const guint32 report = reports ? SCMP_ACT_NOTIFY : refusal;
    struct sock_filter steps[] = {
        LOAD(nr),
        SKIP_UNLESS(number, 6),
        LOAD(args[argument]),
        SKIP_IF(get_own_id(letter), 4),
        SKIP_IF(UNCHANGED, 3),
        SKIP_UNLESS(NOBODY, 1),
        RETURN(geteuid() == 0 ? report : refusal),
        RETURN(geteuid() == 0 || letter == 'f' ? report : refusal),
    };

    /* A namespace that the jail makes can have any id, so only the kernel can judge those. */
    if (may_nest)
        steps[G_N_ELEMENTS(steps) - 1] = (struct sock_filter)SKIP(0);
    g_string_append_len(program, (const char *)steps, sizeof steps);
}

GString *aj_id_filter_build(const AjPolicy *policy, gboolean reports)
{
    /* An error number of 0 makes the call return 0, which here is the number of groups. */
    static const struct sock_filter no_groups[] = { LOAD(nr), SKIP_UNLESS(SYS_getgroups, 1),
                                                    RETURN(SCMP_ACT_ERRNO(0)) };
    gboolean may_nest = aj_filter_allows_namespaces(policy);
    GString *program = g_string_new(NULL);

    if (aj_filter_allows(policy, "getgroups"))
        g_string_append_len(program, (const char *)no_groups, sizeof no_groups);
    for (gsize i = 0; i < G_N_ELEMENTS(calls); i++)
        for (gsize at = 0; calls[i].arguments[at] != '\0'; at++)
            if (calls[i].arguments[at] != '-')
                append_check(program, may_nest, reports, calls[i].number, at,
                             calls[i].arguments[at]);

    const struct sock_filter only_native[] = { LOAD(arch), SKIP_IF(seccomp_arch_native(), 1),
                                               SKIP(program->len / sizeof(struct sock_filter)) };
    return g_string_prepend_len(program, (const char *)only_native, sizeof only_native);
}

const char *aj_id_filter_find_refused(const AjPolicy *policy, const struct seccomp_data *call,
                                      gboolean *works_outside)
{
    for (gsize i = 0; i < G_N_ELEMENTS(calls); i++) {
        for (gsize at = 0; calls[i].number == call->nr && calls[i].arguments[at] != '\0'; at++) {
            char letter = calls[i].arguments[at];
            guint32 id = (guint32)call->args[at];

            if (letter == '-' || id == UNCHANGED || id == get_own_id(letter) ||
                (id != NOBODY && aj_filter_allows_namespaces(policy)))
                continue;
            *works_outside = geteuid() == 0 || (letter == 'f' && group_member(id));
            return calls[i].name;
        }
    }
    return NULL;
}

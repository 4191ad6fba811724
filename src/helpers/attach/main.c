/* agentjail-attach: attaches the eBPF gate to a cgroup, and exits. It has file capabilities. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "gate_maps.h"
#include "gate_object.h"
#include "helpers/attach/checks.h"
#include "protocol/attach_protocol.h"
#include "protocol/greeting.h"

enum {
    EXIT_FAILED = 125,
};

typedef union {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
} Attachment;

static int receive_descriptor(void)
{
    AjAttachMessage message;
    Attachment attachment = { 0 };
    struct iovec body = { &message, sizeof message };
    struct msghdr envelope = {
        .msg_iov = &body,
        .msg_iovlen = 1,
        .msg_control = &attachment,
        .msg_controllen = sizeof attachment,
    };
    int fd = -1;

    if (recvmsg(AJ_HELPER_CHANNEL_FD, &envelope, 0) == sizeof message &&
        attachment.header.cmsg_level == SOL_SOCKET && attachment.header.cmsg_type == SCM_RIGHTS &&
        attachment.header.cmsg_len == CMSG_LEN(sizeof fd))
        memcpy(&fd, CMSG_DATA(&attachment.header), sizeof fd);
    return fd;
}

static int send_descriptor(int fd)
{
    AjAttachMessage message = { "" };
    Attachment attachment = { { CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS } };
    struct iovec body = { &message, sizeof message };
    struct msghdr envelope = {
        .msg_iov = &body,
        .msg_iovlen = 1,
        .msg_control = &attachment,
        .msg_controllen = sizeof attachment,
    };

    memcpy(CMSG_DATA(&attachment.header), &fd, sizeof fd);
    return sendmsg(AJ_HELPER_CHANNEL_FD, &envelope, MSG_NOSIGNAL) == sizeof message;
}

static int fail(const char *problem, int errnum)
{
    AjAttachMessage message = { "" };

    snprintf(message.problem, sizeof message.problem, "%s%s%s", problem, errnum != 0 ? ": " : "",
             errnum != 0 ? strerror(errnum) : "");
    send(AJ_HELPER_CHANNEL_FD, &message, sizeof message, MSG_NOSIGNAL);
    return EXIT_FAILED;
}

/*
 * Uses no BPF link, since closing one would detach the gate. The programs last as long as the
 * cgroup.
 */
static int attach(const struct bpf_object *gate, int cgroup)
{
    struct bpf_program *program = NULL;

    while ((program = bpf_object__next_program(gate, program)) != NULL) {
        enum bpf_attach_type type = bpf_program__expected_attach_type(program);
        const char *problem = aj_check_nothing_displaced(cgroup, type);

        if (problem != NULL)
            return fail(problem, 0);
        if (bpf_prog_attach(bpf_program__fd(program), cgroup, type, BPF_F_ALLOW_MULTI) != 0)
            return fail("cannot attach the program", errno);
    }
    return 0;
}

/* Only maps are sent. With a program's descriptor, the caller could attach it anywhere. */
static int send_maps(const struct bpf_object *gate)
{
    static const char *const names[AJ_MAP_COUNT] = {
        [AJ_MAP_ALLOWLIST] = "aj_allowlist",
        [AJ_MAP_STATE] = "aj_state",
        [AJ_MAP_RECORDS] = "aj_records",
        [AJ_MAP_REFUSALS] = "aj_refusals",
    };

    for (int i = 0; i < AJ_MAP_COUNT; i++)
        if (!send_descriptor(bpf_object__find_map_fd_by_name(gate, names[i])))
            return EXIT_FAILED;
    return 0;
}

int main(void)
{
    __u64 cookie = 0;

    clearenv();
    libbpf_set_print(NULL);

    const char *problem = aj_greeting_exchange();
    if (problem != NULL) {
        fprintf(stderr, "agentjail: %s\n", problem);
        return EXIT_FAILED;
    }

    int cgroup = receive_descriptor();
    int socket = receive_descriptor();

    problem = aj_check_cgroup(cgroup);
    if (problem != NULL || (problem = aj_check_socket(socket, &cookie)) != NULL)
        return fail(problem, 0);

    struct bpf_object *gate = bpf_object__open_mem(gate_object, sizeof gate_object, NULL);
    if (gate == NULL)
        return fail("cannot open the program", errno);

    struct bpf_map *constant = bpf_object__find_map_by_name(gate, ".rodata.namespace");
    if (constant == NULL || bpf_map__set_initial_value(constant, &cookie, sizeof cookie) != 0 ||
        bpf_object__load(gate) != 0)
        return fail("cannot load the program", errno);

    /* The map of that constant is frozen by now. Even so, it is not among those that are sent. */
    return attach(gate, cgroup) != 0 ? EXIT_FAILED : send_maps(gate);
}

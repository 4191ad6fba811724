#include "net/gate/bpf_maps.h"

#include <linux/bpf.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "protocol/attach_protocol.h"
#include "protocol/helper.h"
#include "protocol/message.h"

struct AjBpfMaps {
    int fds[AJ_MAP_COUNT];
    GPid helper; /* reaped last, since the helper takes a while to exit */
    gsize page;
    gulong *read_position;
    /* A page with the write position, and then the ring twice over, so that no record wraps. */
    char *ring;
};

static gsize ring_length(const AjBpfMaps *maps)
{
    return maps->page + (gsize)2 * AJ_GATE_RING_BYTES;
}

void aj_bpf_maps_free(AjBpfMaps *maps)
{
    if (maps->read_position != MAP_FAILED)
        munmap(maps->read_position, maps->page);
    if (maps->ring != MAP_FAILED)
        munmap(maps->ring, ring_length(maps));
    for (AjGateMap map = 0; map < AJ_MAP_COUNT; map++)
        aj_fd_clear(&maps->fds[map]);
    aj_helper_kill(&maps->helper);
    g_free(maps);
}

static gboolean receive_maps(AjBpfMaps *maps, int channel, int cgroup, int socket, GError **error)
{
    AjAttachMessage message = { "" };

    if (!aj_helper_send(channel, &message, sizeof message, cgroup) ||
        !aj_helper_send(channel, &message, sizeof message, socket))
        return aj_fail_errno(error, "cannot talk to " AJ_ATTACH_NAME);

    for (AjGateMap map = 0; map < AJ_MAP_COUNT; map++) {
        if (!aj_message_receive(channel, &message, sizeof message, &maps->fds[map], 0))
            return aj_fail(error, AJ_ATTACH_NAME " died");
        if (maps->fds[map] < 0)
            return aj_fail(error, AJ_ATTACH_NAME " failed: %.*s", (int)sizeof message.problem,
                           message.problem);
    }
    return TRUE;
}

AjBpfMaps *aj_bpf_maps_attach(const char *helper, int cgroup, int socket, GError **error)
{
    g_autoptr(AjBpfMaps) maps = g_new(AjBpfMaps, 1);

    *maps = (AjBpfMaps){ { -1, -1, -1, -1 }, 0, getpagesize(), MAP_FAILED, MAP_FAILED };

    aj_autofd int channel = aj_helper_spawn(helper, NULL, &maps->helper, error);
    if (channel < 0 || !receive_maps(maps, channel, cgroup, socket, error))
        return NULL;

    if (!aj_bpf_map_get(maps, AJ_MAP_STATE, &(guint32){ 0 }, &(guint64){ 0 })) {
        aj_fail_errno(error, "this kernel keeps users from eBPF maps, as those before 5.19 do");
        return NULL;
    }

    int ring = maps->fds[AJ_MAP_REFUSALS];
    maps->read_position = mmap(NULL, maps->page, PROT_READ | PROT_WRITE, MAP_SHARED, ring, 0);
    maps->ring = mmap(NULL, ring_length(maps), PROT_READ, MAP_SHARED, ring, (off_t)maps->page);
    if (maps->read_position != MAP_FAILED && maps->ring != MAP_FAILED)
        return g_steal_pointer(&maps);

    aj_fail_errno(error, "cannot map the gate's ring buffer");
    return NULL;
}

static gboolean operate(int command, int fd, const void *key, const void *value)
{
    union bpf_attr request;

    memset(&request, 0, sizeof request);
    request.map_fd = fd;
    request.key = (guintptr)key;
    request.value = (guintptr)value;
    return syscall(SYS_bpf, command, &request, sizeof request) == 0;
}

gboolean aj_bpf_map_put(const AjBpfMaps *maps, AjGateMap map, const void *key, const void *value)
{
    return operate(BPF_MAP_UPDATE_ELEM, maps->fds[map], key, value);
}

gboolean aj_bpf_map_get(const AjBpfMaps *maps, AjGateMap map, const void *key, void *value)
{
    return operate(BPF_MAP_LOOKUP_ELEM, maps->fds[map], key, value);
}

gboolean aj_bpf_map_remove(const AjBpfMaps *maps, AjGateMap map, const void *key)
{
    return operate(BPF_MAP_DELETE_ELEM, maps->fds[map], key, NULL);
}

int aj_bpf_maps_refusal_fd(const AjBpfMaps *maps)
{
    return maps->fds[AJ_MAP_REFUSALS];
}

gboolean aj_bpf_maps_next_refusal(AjBpfMaps *maps, AjGateCall *call)
{
    const gsize record_size = BPF_RINGBUF_HDR_SZ + (sizeof *call + 7) / 8 * 8;
    gulong position = *maps->read_position;
    const char *record = maps->ring + maps->page + position % AJ_GATE_RING_BYTES;

    /* A record that is still being written has a flag in its length. */
    if (position >= __atomic_load_n((const gulong *)maps->ring, __ATOMIC_ACQUIRE) ||
        __atomic_load_n((const guint32 *)record, __ATOMIC_ACQUIRE) != sizeof *call)
        return FALSE;

    memcpy(call, record + BPF_RINGBUF_HDR_SZ, sizeof *call);
    __atomic_store_n(maps->read_position, position + record_size, __ATOMIC_SEQ_CST);
    return TRUE;
}

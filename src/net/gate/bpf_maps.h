/* The eBPF gate's maps, through bpf(2). libbpf would add three libraries to every start. */
#pragma once

#include <glib.h>

#include "gate_maps.h"

typedef struct AjBpfMaps AjBpfMaps;

/* Has agentjail-attach put the gate on an empty cgroup, for the namespace that `socket` is in. */
AjBpfMaps *aj_bpf_maps_attach(const char *helper, int cgroup, int socket, GError **error);
void aj_bpf_maps_free(AjBpfMaps *maps);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjBpfMaps, aj_bpf_maps_free)

/* These three report failure through errno. */
gboolean aj_bpf_map_put(const AjBpfMaps *maps, AjGateMap map, const void *key, const void *value);
gboolean aj_bpf_map_get(const AjBpfMaps *maps, AjGateMap map, const void *key, void *value);
gboolean aj_bpf_map_remove(const AjBpfMaps *maps, AjGateMap map, const void *key);

/* A descriptor that is readable while the ring buffer holds a refusal. */
int aj_bpf_maps_refusal_fd(const AjBpfMaps *maps);
gboolean aj_bpf_maps_next_refusal(AjBpfMaps *maps, AjGateCall *call);

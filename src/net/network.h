/*
 * The jail's network. A connection takes this path:
 *   1. A gate (gate/gate.h) sees the connect(), and redirects it to a listener in network.c.
 *   2. egress.c judges the destination. If the rule asks, network.c holds the connection.
 *   3. keeper_link.c puts the keeper in between, for hosts of secrets, HTTP rules and api-hosts.
 *   4. broker_link.c has the broker resolve the name, egress.c judges the addresses, and the
 *      broker connects to the server.
 */
#pragma once

#include "jail/seccomp_listener.h"
#include "net/keeper_link.h"
#include "net/ports.h"

typedef struct AjNetwork AjNetwork;

/* Binds the published ports. *namespace, the jail's network, is not read before the main loop. */
AjNetwork *aj_network_new(AjDecider *decider, const char *broker_program, AjKeeperLink *keeper,
                          const int *namespace, GError **error);
void aj_network_free(AjNetwork *network);

AjPorts *aj_network_ports(const AjNetwork *network);

/* Has `helper` attach the eBPF gate. `cgroup` is empty, and `socket` is in the jail's network. */
gboolean aj_network_attach_bpf_gate(AjNetwork *network, const char *helper, int cgroup, int socket,
                                    GError **error);

/* Starts the seccomp gate if the jail needs it. `gate` is the AJ_GATE_ value that is in force. */
void aj_network_watch_calls(AjNetwork *network, AjSeccompListener *listener, int gate);

/* These two take a descriptor from the jail's init. */
void aj_network_take_dns_socket(AjNetwork *network, int socket);
gboolean aj_network_take_relay(AjNetwork *network, int socket, GError **error);

/* Call after the last descriptor, and before the command starts. */
void aj_network_open(AjNetwork *network);

/* Applies the present [network] rules and answers, also to the connections in progress. */
gboolean aj_network_follow(AjNetwork *network, GError **error);

/* The same for [secrets] and [http]. Call it on every change, since it keeps the latest policy. */
gboolean aj_network_follow_secrets(AjNetwork *network, GError **error);

/* Whether a connection to a host that `revoked` names is open because of an answer. */
gboolean aj_network_uses_answer(const AjNetwork *network, const AjRule *revoked);

/* Call when somebody may have come to answer questions. */
void aj_network_look_for_answerers(AjNetwork *network);

gboolean aj_network_is_refreshing(const AjNetwork *network);

/* Call once the jail is gone. Delivers what the jail last sent, as the kernel would have. */
void aj_network_finish(AjNetwork *network, gboolean interrupted);

/* Joins the gate, the jail's listening sockets and the broker, which starts at first use. */
#pragma once

#include "net/egress.h"
#include "net/keeper_link.h"
#include "net/ports.h"

typedef struct AjNetwork AjNetwork;

AjNetwork *aj_network_new(const AjPolicy *policy, AjAudit *audit, AjSummary *summary,
                          AjQuestions *questions, AjPorts *ports, const char *broker_program,
                          AjKeeperLink *keeper);
void aj_network_free(AjNetwork *network);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjNetwork, aj_network_free)

/* Each takes a descriptor from the jail's init. */
void aj_network_take_dns_socket(AjNetwork *network, int socket);

gboolean aj_network_take_listener(AjNetwork *network, int socket, gboolean is_relay,
                                  GError **error);

void aj_network_take_gate(AjNetwork *network, AjGate *gate);

/* Once it has them all, and before the command starts. */
void aj_network_open(AjNetwork *network);

/* Somebody may have come to answer questions. */
void aj_network_look_for_answerers(AjNetwork *network);

/* Once the jail is gone: lets what it last sent arrive, as the kernel would have. */
void aj_network_finish(AjNetwork *network, gboolean in_haste);

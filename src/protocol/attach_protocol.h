/*
 * The supervisor sends agentjail-attach two messages, with a cgroup and with a socket. It answers
 * with one for each map, in the order of AjGateMap, or with one that has no descriptor.
 */
#pragma once

typedef struct {
    char problem[256];
} AjAttachMessage;

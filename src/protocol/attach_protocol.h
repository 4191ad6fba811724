/*
 * After the greeting, the supervisor sends agentjail-attach two messages: one with a cgroup, and
 * one with a socket. The helper replies with one message for each map, in the order of AjGateMap.
 * On failure it sends one without a descriptor, which names the problem.
 */
#pragma once

typedef struct {
    char problem[256];
} AjAttachMessage;

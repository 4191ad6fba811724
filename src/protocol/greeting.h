/*
 * The first message in each direction between agentjail and a helper. After an upgrade, a running
 * agentjail starts the new helpers, so each side checks the other's version before anything else.
 * This file uses libc alone, since agentjail-attach links no GLib.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Raise the number whenever a message to or from any helper changes. */
#define AJ_GREETING "agentjail helper protocol 3"

#define AJ_NOT_A_COMMAND "this is a helper that agentjail starts by itself; run agentjail instead"
#define AJ_OTHER_VERSION "from another version of agentjail"

enum {
    /* Where a helper finds its end of the socket pair. */
    AJ_HELPER_CHANNEL_FD = 3,
};

static inline bool aj_greeting_send(int socket)
{
    return send(socket, AJ_GREETING, strlen(AJ_GREETING), MSG_NOSIGNAL) >= 0;
}

/* On failure errno is EPROTO if the peer sent anything else, and EPIPE if it has ended. */
static inline bool aj_greeting_receive(int socket)
{
    char text[sizeof AJ_GREETING + 1] = "";
    ssize_t length;

    /* A peer that ended with our greeting unread shows as ECONNRESET, ahead of its own. */
    do
        length = recv(socket, text, sizeof text - 1, 0);
    while (length < 0 && (errno == EINTR || errno == ECONNRESET));
    if (length >= 0)
        errno = length == 0 ? EPIPE : EPROTO;
    return length == strlen(AJ_GREETING) && strcmp(text, AJ_GREETING) == 0;
}

/* The helper's half. Returns NULL, or why it must exit. It speaks first, so that both can tell. */
static inline const char *aj_greeting_exchange(void)
{
    if (!aj_greeting_send(AJ_HELPER_CHANNEL_FD))
        return AJ_NOT_A_COMMAND;
    return aj_greeting_receive(AJ_HELPER_CHANNEL_FD)
               ? NULL
               : "the program that started this helper is " AJ_OTHER_VERSION;
}

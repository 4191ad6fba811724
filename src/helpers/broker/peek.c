#include "helpers/broker/peek.h"

#include <sys/socket.h>

void aj_peek_await_more_than(int socket, gsize length)
{
    setsockopt(socket, SOL_SOCKET, SO_RCVLOWAT, &(int){ (int)length + 1 }, sizeof(int));
}

gsize aj_peek(int socket, char data[AJ_PROXY_MAX_BYTES])
{
    gssize length = recv(socket, data, AJ_PROXY_MAX_BYTES, MSG_PEEK | MSG_DONTWAIT);
    int wanted = 1;

    getsockopt(socket, SOL_SOCKET, SO_RCVLOWAT, &wanted, &(socklen_t){ sizeof wanted });
    aj_peek_await_more_than(socket, 0);
    return length < wanted ? 0 : length;
}

void aj_peek_discard(int socket, gsize length)
{
    char unwanted[AJ_PROXY_MAX_BYTES]; /* MSG_TRUNC needs no buffer, but works only on TCP. */

    recv(socket, unwanted, MIN(length, sizeof unwanted), MSG_DONTWAIT);
}

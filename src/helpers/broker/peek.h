/* Reading the start of a stream without taking it, so that what follows can be spliced. */
#pragma once

#include "helpers/broker/proxy_messages.h"

/* What has come so far. 0 where no more will. */
gsize aj_peek(int socket, char data[AJ_PROXY_MAX_BYTES]);

/* Until the next peek, a TCP socket is ready only with more than `length` bytes, or at its end. */
void aj_peek_await_more_than(int socket, gsize length);

void aj_peek_discard(int socket, gsize length);

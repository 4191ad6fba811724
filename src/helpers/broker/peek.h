/* Looks at the start of a stream without consuming it, so that the stream can still be spliced. */
#pragma once

#include "helpers/broker/proxy_messages.h"

/* Copies the bytes that have arrived, and returns their number. 0 if no more will come. */
gsize aj_peek(int socket, char data[AJ_PROXY_MAX_BYTES]);

/* Until the next peek, a TCP socket polls as readable only with more bytes, or at EOF. */
void aj_peek_await_more_than(int socket, gsize length);

/* Consumes bytes that have been peeked. */
void aj_peek_discard(int socket, gsize length);

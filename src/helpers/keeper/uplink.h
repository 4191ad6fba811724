/* Messages between the keeper's threads and the supervisor. */
#pragma once

#include "protocol/keeper_protocol.h"

/* A place for the verdicts on one request. Set `wake`, and zero the rest. */
typedef struct {
    int wake; /* an eventfd that each verdict raises, or -1 */
    guint32 number;
    GAsyncQueue *verdicts;
} AjInquiry;

/* `text` may be NULL. */
void aj_uplink_tell(AjKeeperKind kind, guint32 id, const char *text);

/* Hands a verdict to the inquiry that waits for it, if any. */
void aj_uplink_deliver(const AjKeeperMessage *verdict);

/* Numbers the message and sends it. Receive its verdict before sending the next. */
void aj_inquiry_send(AjInquiry *inquiry, AjKeeperMessage *message);

/* Free the result. Without `blocks`, it is NULL if no verdict has arrived. */
AjKeeperMessage *aj_inquiry_receive(AjInquiry *inquiry, gboolean blocks);

/* A verdict that arrives after this is dropped. */
void aj_inquiry_clear(AjInquiry *inquiry);

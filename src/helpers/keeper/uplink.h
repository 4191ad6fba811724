/* Messages between the keeper's threads and the supervisor. */
#pragma once

#include "protocol/keeper_protocol.h"

/* `text` may be NULL. */
void aj_uplink_tell(AjKeeperKind kind, guint32 id, const char *text);

/* Waits for the verdict on one request of connection `id`. Returns NULL, or why it is refused. */
char *aj_uplink_judge(guint32 id, const char *method, const char *path);

/* Wakes the thread that waits for this verdict. */
void aj_uplink_deliver(const AjKeeperMessage *verdict);

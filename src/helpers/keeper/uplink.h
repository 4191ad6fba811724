/* The keeper's words to the supervisor, from any thread. */
#pragma once

#include "protocol/keeper_protocol.h"

/* `text` may be NULL. */
void aj_uplink_tell(AjKeeperKind kind, guint32 id, const char *text);

/* Waits for the verdict. NULL allows; else it says why not. */
char *aj_uplink_judge(guint32 id, const char *method, const char *path);

void aj_uplink_deliver(const AjKeeperMessage *verdict);

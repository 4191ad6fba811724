/* Asks the host's name servers for records other than addresses. */
#pragma once

#include "common/bytes.h"

/* `reply` is the server's packet, and is empty if none came. */
typedef void (*AjRecordsFound)(guint32 id, AjBytes reply);

/* `found` may be called before this returns. */
void aj_dns_records_look_up(guint32 id, const char *name, guint16 type, AjRecordsFound found);

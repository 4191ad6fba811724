/* Connects to the first of some addresses that answers, without long waits on a dead one. */
#pragma once

#include "common/address.h"

typedef struct AjDialer AjDialer;

/* `socket` is the caller's to close, or -1 with the errno in `failure`. May free the dialer. */
typedef void (*AjDialed)(int socket, int failure, gpointer data);

/* `count` is from 1 to AJ_BROKER_MAX_ADDRESSES. `done` never comes before this returns. */
AjDialer *aj_dialer_new(const AjAddress *addresses, guint count, guint16 port, AjDialed done,
                        gpointer data);
void aj_dialer_free(AjDialer *dialer);

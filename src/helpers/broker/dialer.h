/* Connects to the first of several addresses that answers, with overlapping attempts. */
#pragma once

#include "common/address.h"

typedef struct AjDialer AjDialer;

/* The callee takes `socket`, which is -1 if `failure` holds an errno. It may free the dialer. */
typedef void (*AjDialed)(int socket, int failure, gpointer data);

/* `count` is from 1 to AJ_BROKER_MAX_ADDRESSES. `done` is not called before this returns. */
AjDialer *aj_dialer_new(const AjAddress *addresses, guint count, guint16 port, AjDialed done,
                        gpointer data);
void aj_dialer_free(AjDialer *dialer);

/*
 * The supervisor's side of agentjail-login, of which one runs for each request to a token endpoint.
 * It takes the locks and writes the files for that helper, and never waits.
 */
#pragma once

#include "net/broker_link.h"
#include "net/secrets.h"
#include "protocol/channel.h"

typedef struct AjLoginLink AjLoginLink;

AjLoginLink *aj_login_link_new(AjEgress *egress, AjBrokerLink *broker);

/* Whether a request for tokens holds a login's locks. */
gboolean aj_login_link_is_refreshing(const AjLoginLink *link);

/* Waits for each request that a server may have seen, since its reply has the only valid tokens. */
void aj_login_link_finish(AjLoginLink *link);
void aj_login_link_free(AjLoginLink *link);

/* Serves an AJ_KEEPER_TOKENS message, and sends its verdict to `keeper`, perhaps at once. */
void aj_login_link_serve(AjLoginLink *link, const AjSecrets *secrets, AjConnection *connection,
                         const AjKeeperMessage *message, AjChannel *keeper);

/* The requests in progress go on, and get no verdict. */
void aj_login_link_forget_keeper(AjLoginLink *link);

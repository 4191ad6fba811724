/* Answers the keeper's questions about HTTP requests: may this one go, and with which secrets. */
#pragma once

#include "net/secrets.h"
#include "protocol/channel.h"

typedef struct {
    const AjSecrets *secrets;
    AjDecider *decider;
    AjChannel *channel;
    GPtrArray *waiting; /* the requests that wait for the user */
} AjKeeperRequests;

void aj_keeper_requests_init(AjKeeperRequests *requests, const AjSecrets *secrets,
                             AjDecider *decider, AjChannel *channel);

/* Forgets the requests that wait. Does nothing to a zeroed struct. */
void aj_keeper_requests_clear(AjKeeperRequests *requests);

/* Each sends a verdict, at once or when the user has answered. */
void aj_keeper_requests_judge(AjKeeperRequests *requests, const AjConnection *connection,
                              const AjKeeperMessage *message);
void aj_keeper_requests_judge_credential(AjKeeperRequests *requests, const AjConnection *connection,
                                         const AjKeeperMessage *message);

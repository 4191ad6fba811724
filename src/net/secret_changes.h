/* Puts changed [secrets] and [http] rules in force while the jail runs. */
#pragma once

#include "net/broker_link.h"
#include "net/secrets.h"

/* Makes the secrets match the run's plan, and cuts the connections that no longer do. */
gboolean aj_secrets_follow(AjSecrets *secrets, AjEgress *egress, AjBrokerLink *broker,
                           GError **error);

/* What `grant`, `revoke` and `request` share: their options, and the supervisor's replies. */
#pragma once

#include "cli/options.h"
#include "policy/rule.h"
#include "protocol/control_protocol.h"
#include "protocol/grant_protocol.h"

/* The rules that the options of `command` stand for. There is at least one. */
GPtrArray *aj_grant_client_read_options(const AjArguments *arguments, const AjContext *context,
                                        const char *command, GError **error);

/* Waits for the outcome of a request that has been sent. Notes are printed. */
gboolean aj_grant_client_await(int socket, GError **error);

/* Whether this process is in a jail whose supervisor it can reach. */
gboolean aj_grant_client_is_in_jail(void);

/* In a jail: sends the message, and returns the socket on which the reply comes. */
int aj_grant_client_call_supervisor(const AjGrantMessage *message, GError **error);

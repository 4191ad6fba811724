/* What `grant`, `revoke` and `request` share: their options, and the supervisor's replies. */
#pragma once

#include "cli/options.h"
#include "policy/rule.h"
#include "protocol/control_protocol.h"

/* The rules that the options of `command` stand for. There is at least one. */
GPtrArray *aj_grant_client_read_options(const AjArguments *arguments, const AjContext *context,
                                        const char *command, GError **error);

void aj_grant_client_append_rule(GString *body, const AjRule *rule);

/* Sends the request, and waits for the outcome. Notes are printed. */
gboolean aj_grant_client_ask(int socket, AjControlKind kind, const GString *body, GError **error);

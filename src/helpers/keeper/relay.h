/* Carrying a session's requests and replies until it ends. Each request passes admission.h. */
#pragma once

#include "helpers/keeper/session.h"

/* One thread checks and rewrites requests, and another copies replies unparsed. */
void aj_relay_http1(AjSession *session);

/* One thread serves both sides, and waits for no single stream. */
void aj_relay_http2(AjSession *session);

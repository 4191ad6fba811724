/* What `pending`, `approve`, `deny` and `watch` share. */
#pragma once

#include "protocol/question_protocol.h"
#include "store/live.h"

/* Sends an answer to each of the askers (see store/askers.h). Fails if none of them took it. */
gboolean aj_answer_send(const AjStore *store, const GPtrArray *askers, AjControlKind kind,
                        AjChoice choice, GError **error);

/* The asker's project, and its run's name if it has one. */
char *aj_answer_name_asker(GHashTable *question);

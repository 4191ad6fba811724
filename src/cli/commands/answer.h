#pragma once

#include "protocol/control_protocol.h"
#include "protocol/question_protocol.h"
#include "store/store.h"

/* Answers an open question through its run's control socket. */
gboolean aj_answer_send(const AjStore *store, GHashTable *question, AjControlKind kind,
                        AjChoice choice, GError **error);

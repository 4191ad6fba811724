/* A run's control socket, through which `approve`, `deny`, `watch` and `stop` reach it. */
#pragma once

#include "decide/questions.h"
#include "net/network.h"

typedef struct AjControl AjControl;

/* Sets *stop_wanted when told to stop. */
AjControl *aj_control_new(const AjStore *store, const char *run, AjQuestions *questions,
                          AjNetwork *network, gboolean *stop_wanted, GError **error);
void aj_control_free(AjControl *control);

/* A run's control socket, through which the subcommands reach it. */
#pragma once

#include "decide/questions.h"
#include "net/network.h"
#include "protocol/control_protocol.h"

typedef struct AjControl AjControl;

/* Sets *stop_wanted when told to stop. */
AjControl *aj_control_new(const AjStore *store, const char *run, AjQuestions *questions,
                          AjNetwork *network, gboolean *stop_wanted, GError **error);

/* Takes `socket`, the connection on which `request` came. Whoever takes it must reply. */
typedef void (*AjControlHandler)(int socket, const AjFrame *request, gpointer data);

/* From now on, a connection that sends a frame of this kind goes to `handler`. */
void aj_control_hand_over(AjControl *control, AjControlKind kind, AjControlHandler handler,
                          gpointer data);

/* Serves the requests that came while the supervisor was suspended. */
void aj_control_catch_up(AjControl *control);

void aj_control_free(AjControl *control);

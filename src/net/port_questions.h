/* Asks whether to publish a server that has started in the jail. Nothing waits for the answer. */
#pragma once

#include "net/ports.h"

AjPortQuestions *aj_port_questions_new(AjDecider *decider, AjPorts *ports);

/* Withdraws the open questions. */
void aj_port_questions_free(AjPortQuestions *asker);

/* A program in the jail has called listen() on this port. */
void aj_port_questions_note(AjPortQuestions *asker, guint16 port);

/* A link or a request has a question of its own about this port, so none is asked for this long. */
void aj_port_questions_defer(AjPortQuestions *asker, guint16 port, guint seconds);

/* Withdraws each question that the plan now answers. */
void aj_port_questions_follow(AjPortQuestions *asker);

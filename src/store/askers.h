/*
 * Jails that ask the same thing. Each posts a question of its own, with the same "topic", and lists
 * in "joins" the questions that were open before it. An id therefore stands for a fixed set of
 * askers, and an answer never reaches one that came after the user had looked.
 */
#pragma once

#include "protocol/question_protocol.h"
#include "store/live.h"

/* Hold this from listing the askers to posting. It is -1 if a suspended jail has it. */
int aj_askers_lock(const AjStore *store);

/* The open questions on a topic, oldest first. */
GPtrArray *aj_askers_list(const AjStore *store, const char *topic);

/* Those of `questions` that `question` has joined, and then itself. */
GPtrArray *aj_askers_of(const GPtrArray *questions, GHashTable *question);

/* The open questions as the user sees them: an array of askers for each, oldest first. */
GPtrArray *aj_askers_merge(const AjStore *store);

/* The last asker, whose id stands for them all. */
GHashTable *aj_askers_newest(const GPtrArray *askers);

/* Returns the connection on which the reply will come, or -1 with errno. It never waits. */
int aj_askers_send(const AjStore *store, GHashTable *question, AjControlKind kind, AjChoice choice);

/* TOPIC.turn says which asker shows the notification. This fills in the request's `turn` members.
 */
void aj_askers_take_turn(const AjStore *store, const char *topic, const char *id,
                         AjPromptRequest *request);
void aj_askers_end_turn(const AjStore *store, const char *topic, const char *id);

/* Whether the turn is with an asker that could act on an answer. */
gboolean aj_askers_is_shown(const AjStore *store, const char *topic);

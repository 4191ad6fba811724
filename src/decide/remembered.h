/* The answers and grants that other jails of the repository have kept since this one started. */
#pragma once

#include "decide/questions.h"

typedef void (*AjRememberedFound)(const AjQuery *query, gboolean allowed, gpointer data);

/* Returns a text that changes whenever one of their files does. */
char *aj_remembered_stamp(const AjRunContext *run);

/* Calls `found` with the query that each of them answers. A damaged file answers none. */
void aj_remembered_read(const AjRunContext *run, AjRememberedFound found, gpointer data);

/* Whether `ask-once` names the query's host, so that an answer is kept for all projects. */
gboolean aj_remembered_is_common(const AjPolicy *policy, const AjQuery *query);

/* Keeps an answer for later runs. */
gboolean aj_remembered_add(const AjRunContext *run, const AjRule *line, GError **error);

/* A token endpoint's reply, and the answer that the jail gets in its place. */
#pragma once

#include <jansson.h>

#include "protocol/login.h"

typedef struct {
    guint status; /* 0 if no reply came */
    json_t *body; /* NULL unless it came whole, and is a JSON object */
    GString *raw;
} AjTokenReply;

void aj_token_reply_clear(AjTokenReply *reply);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjTokenReply, aj_token_reply_clear)

/* Parses `raw`, which is HTTP/1. Returns FALSE if more of it may come. */
gboolean aj_token_reply_parse(AjTokenReply *reply);

/* Whether the server has refused the request, and so has given out no tokens. */
gboolean aj_token_reply_is_error(const AjTokenReply *reply);

/* A login that has only the reply's tokens, their times and their scope. `now` is in ms. */
GStrv aj_token_reply_read(const AjTokenReply *reply, gint64 now);

/* Empties each string in the body that quotes one of the login's secrets. */
void aj_token_reply_forget(json_t *body, GStrv login);

/* These two return a status, a space and JSON. `reply` is NULL if the server was not asked. */
char *aj_token_answer(GStrv login, const AjTokenReply *reply, gint64 now);
char *aj_token_answer_error(GStrv login, const AjTokenReply *reply);

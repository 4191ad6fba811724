/*
 * Requests to a helper that answers one at a time: agentjail-diff and agentjail-parse. A message
 * carries a memfd that holds the question. When the reply comes, the memfd holds the answer.
 */
#pragma once

#include <glib.h>

/* In agentjail. */

/* All zero while no helper runs. */
typedef struct {
    const char *name;
    GPid pid;
    int channel;
    int memory;
} AjRequester;

typedef struct {
    guint32 kind;
    GVariant *question; /* consumed if it is floating */
    const char *answer_type;
    gsize max_answer_bytes;
    int timeout_ms; /* -1 for none */
} AjRequest;

/* Starts the helper, which may then read beneath `directories`. Any of those may be -1. */
gboolean aj_request_start(AjRequester *requester, const char *name, const int *directories,
                          gsize count, GError **error);

/* Waits for the answer, whose content is untrusted. Any failure stops the helper. */
GVariant *aj_request_send(AjRequester *requester, const AjRequest *request, GError **error);

void aj_request_stop(AjRequester *requester);

/* In the helper. */

/* Returns a floating answer, or NULL. */
typedef GVariant *(*AjRequestHandler)(guint32 kind, GVariant *question, GError **error);

/* Calls aj_helper_start(), and limits the memory that hostile input can make the helper use. */
void aj_request_start_helper(void);

/* Returns the next of the `directories` given to aj_request_start(). */
int aj_request_receive_directory(void);

/* Answers requests, and exits when agentjail leaves. With a `failure`, returns an exit status. */
int aj_request_serve(AjRequestHandler handler, const GError *failure);

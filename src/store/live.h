/*
 * The runtime directory: RUN.socket, RUN.janitor and perhaps RUN.paste for each running jail,
 * ID.question for each open question, a lock for each name in use, and a lock that every `agentjail
 * watch` shares. No jail can see any of it.
 */
#pragma once

#include "protocol/control_protocol.h"
#include "store/store.h"

/* A listening control socket, which marks the run as alive while it is open. */
int aj_live_listen(const AjStore *store, const char *run, GError **error);
void aj_live_unlist(const AjStore *store, const char *run);

/* The name is this process's until it closes the descriptor. Its forks do not hold the name. */
int aj_live_claim_name(const AjStore *store, const char *name, GError **error);

/* Connects to a run's control socket. Returns -1 if the run is over. */
int aj_live_connect(const AjStore *store, const char *run);

typedef enum {
    AJ_LIVE_REPLIED,
    AJ_LIVE_OVER,
    AJ_LIVE_OTHER_VERSION, /* the supervisor still runs, but did not understand the request */
} AjLiveReply;

/* Reads the reply to a request, once `control` is readable. */
AjLiveReply aj_live_read_reply(const AjStore *store, const char *run, int control, AjFrame *reply);

/* The pid of the supervisor behind a connected socket, or 0 if it is not known. */
GPid aj_live_supervisor(int control);

/* The ids of the running jails. Also removes the files that killed runs have left. */
GPtrArray *aj_live_runs(const AjStore *store);

/* Returns the locked RUN.janitor, which the run's janitor holds until it ends. Sets errno. */
int aj_live_list_janitor(const AjStore *store, const char *run);
void aj_live_unlist_janitor(const AjStore *store, const char *run);

/* Waits until the janitors of killed runs have finished their work. */
void aj_live_await_janitors(const AjStore *store);

/*
 * Notes that the user has pressed the paste key. Call it before the jail gets the key. It is a file
 * because `exec` and `attach` read the keyboard too, and a message could come after the request.
 */
void aj_live_note_paste_key(const AjStore *store, const char *run);

/* The monotonic time of the latest such key, or 0. */
gint64 aj_live_last_paste_key(const AjStore *store, const char *run);

/* `json` is one flat object, with at least "id", "run" and "time". */
gboolean aj_live_post_question(const AjStore *store, const char *id, const GString *json);
void aj_live_withdraw_question(const AjStore *store, const char *id);

/* The open questions, oldest first, each as a table of its members. */
GPtrArray *aj_live_questions(const AjStore *store);

/* A watcher counts as present until it closes the descriptor. */
int aj_live_begin_watching(const AjStore *store, GError **error);
gboolean aj_live_is_watched(const AjStore *store);

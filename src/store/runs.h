/* The record of each run: runs/ID/audit.jsonl in the state directory. */
#pragma once

#include "store/store.h"

enum {
    AJ_AUDIT_FORMAT = 1,
    AJ_RUN_ID_LENGTH = 12,
};

char *aj_run_new_id(void);
char *aj_run_directory(const AjStore *store, const char *id);
char *aj_run_log_path(const AjStore *store, const char *id);

/* The directory of the files that the jail left in an ephemeral home, or in /tmp. */
char *aj_run_left_path(const AjStore *store, const char *id);

/* Creates a run's empty log, and returns its descriptor. */
int aj_run_create_log(const AjStore *store, const char *id, GError **error);

/* Returns the ids of all recorded runs. */
GPtrArray *aj_run_list(const AjStore *store);

/* The members of the log's `start` line, or NULL. */
GHashTable *aj_run_read_start(const AjStore *store, const char *id);

/* The members of its `exit` line, or NULL if the run goes on or was killed. */
GHashTable *aj_run_read_exit(const AjStore *store, const char *id);

/*
 * A started jail's supervisor locks the record until it exits, since it still has work to do after
 * it has closed its control socket. Failure is reported through errno.
 */
gboolean aj_run_hold(const AjStore *store, const char *id);
void aj_run_await_release(const AjStore *store, const char *id);

/* What `start`, `ps`, `wait`, `stop` and `attach` tell about a run. */
#pragma once

#include "cli/options.h"
#include "store/store.h"

typedef struct {
    const AjStore *store;
    const char *id;
    GHashTable *start; /* the members of the log's start line; NULL if it is damaged */
    gboolean is_running;
    char *branch;  /* now, or for an ended run at its start; may be NULL */
    GArray *ports; /* AjPublished */
    int status;    /* -1 if the run goes on, or was killed */
    char *ended;   /* the time of that status, or NULL */
} AjRunReport;

void aj_run_report_init(AjRunReport *report, const AjStore *store, const char *id,
                        gboolean is_running);
void aj_run_report_clear(AjRunReport *report);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjRunReport, aj_run_report_clear)

/* A member of the start line, or NULL. */
const char *aj_run_report_get(const AjRunReport *report, const char *key);

/* Returns a JSON object that is still open, for the caller's own members. */
GString *aj_run_report_begin_json(const AjRunReport *report);

/* Whether the run came from `agentjail start`. */
gboolean aj_run_is_started(const AjStore *store, const char *id);

/* Prints each open question of the run that is not in `told`, adds it, and counts the open ones. */
guint aj_run_tell_questions(const AjStore *store, const char *id, GHashTable *told);

/* Waits for the run's end, prints its summary, and returns its status. */
int aj_run_report_end(const AjStore *store, const char *id, const AjArguments *arguments);

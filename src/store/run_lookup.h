/* Finds the run that RUN on a command line means: an id, a name, or a unique prefix of an id. */
#pragma once

#include "store/store.h"

/*
 * Returns the run's id. If `word` is NULL, that is the project's only running jail, or else its
 * latest run. If several run there, the error lists them.
 */
char *aj_run_find(const AjStore *store, const char *word, const char *project, GError **error);

/* The same, but fails unless the run's jail is running. */
char *aj_run_find_running(const AjStore *store, const char *word, const char *project,
                          GError **error);

/* Picks from `ids` only; without a `word`, the project's latest. `what` is the noun for errors. */
const char *aj_run_choose(const AjStore *store, const GPtrArray *ids, const char *word,
                          const char *project, const char *what, GError **error);

/* Returns the id of the run that is named `word`, or else a copy of `word`. */
char *aj_run_resolve_name(const AjStore *store, const char *word);

/* Refuses a name that is awkward on a command line, or that looks like an id. */
gboolean aj_run_check_name(const char *name, GError **error);

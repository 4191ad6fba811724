/* Git's configuration files, as agentjail-parse reads and edits them. Includes are not followed. */
#pragma once

#include <glib.h>

enum {
    AJ_GIT_CONFIG_MAX_BYTES = 1024 * 1024,
};

/*
 * Returns key → its values (GStrv). Keys are spelled as by `git config --list`, and a key without
 * "=" has the value "true". Returns NULL if the text is malformed or the helper failed.
 */
GHashTable *aj_git_config_parse(const GString *text);

/*
 * Parses a file, following no link, if it contains one of the lower-case `words`, which are
 * separated by spaces. Most files contain none, and then no helper has to start. The table is
 * empty in that case, and if the file is missing or cannot be parsed.
 */
GHashTable *aj_git_config_search(const char *path, const char *words);

/* FALSE if the redactor need not look at the text, so that no helper has to start. */
gboolean aj_git_config_may_hold_secret(const GString *text);

/* Returns the key's last value, which is the one that git uses, or NULL. */
const char *aj_git_config_get(GHashTable *config, const char *key);

/* Either may be NULL, for a key that is not set. */
gboolean aj_git_values_equal(char **a, char **b);

/* Returns the sorted keys whose values differ. They are borrowed from the two tables. */
GPtrArray *aj_git_config_diff(GHashTable *before, GHashTable *after);

/*
 * Gives a key these values, or removes it if `values` is NULL, and leaves the rest of the text as
 * it is. Changes nothing and returns FALSE if the text is malformed or the helper failed.
 */
gboolean aj_git_config_set(GString *text, const char *key, char **values);

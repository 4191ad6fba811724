/*
 * Which changes to the user's remotes are inert. A jail may add, rename and remove remotes, but a
 * name that the user knows must not come to mean another repository. So when a URL leaves the
 * user's config, it is kept there as agentjail.NAME.formerUrl, which no jail can change.
 */
#pragma once

#include "git/settings.h"

typedef struct {
    const AjGitConfigFile *file;
    GHashTable *host; /* the user's settings, before any change */
    GHashTable *jail;
    GHashTable *own; /* the names of the remotes that the jail has added, which it may change */
} AjGitRemotes;

/* Whether a key is about a remote or a submodule's URL, and so is judged here. */
gboolean aj_git_remotes_cover(const char *key);
gboolean aj_git_remotes_may_change(const AjGitRemotes *remotes, const char *key);

/*
 * Updates the user's `text` for a key that the jail has changed. If a URL was refused, neither the
 * old one nor the new one is right for a push, so it becomes one that fails and names the cure.
 */
gboolean aj_git_remotes_record(const AjGitRemotes *remotes, GString *text, const char *key,
                               gboolean is_accepted);

/* If `key` is a remote's URL, returns the key that keeps its former value. Otherwise NULL. */
char *aj_git_former_url_key(const char *key);
gboolean aj_git_key_is_former_url(const char *key);

/* Whether these values, which may be NULL, are the URL that fails. */
gboolean aj_git_url_is_disabled(char **values);

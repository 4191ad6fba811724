/*
 * Which changes to the user's remotes are inert. A jail may add, rename and remove remotes, but a
 * name that the user knows must not come to mean another repository. So when a URL leaves the
 * user's config, it is kept there as agentjail.NAME.formerUrl. Nor may a bare `git push` come to
 * use a remote that a jail has added, so its URL is recorded as agentjail.NAME.addedUrl.
 */
#pragma once

#include "git/settings.h"

typedef struct {
    const AjGitConfigFile *file;
    GHashTable *host; /* the user's settings, before any change */
    GHashTable *jail;
    GHashTable *own; /* a set of the remotes that this jail has added, which it may change */
    gboolean has_only_added;
} AjGitRemotes;

/* Whether the jail's config has remotes, but none of the user's. Git would then use one of them. */
gboolean aj_git_remotes_has_only_added(const AjGitRemotes *remotes);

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

/* Whether `key` is one of the two records, which no jail can change. */
gboolean aj_git_key_is_record(const char *key);

/* Whether these values, which may be NULL, are the URL that fails. */
gboolean aj_git_url_is_disabled(char **values);

/* Changes a git configuration file under git's own lock. Failure is reported through errno. */
#pragma once

#include <glib.h>

typedef struct {
    int directory;
    char *name;
    char *lock_name; /* NULL until the lock is held */
} AjGitLock;

/* Fails with EEXIST if another process holds the lock. No link in `path` is followed. */
gboolean aj_git_lock(AjGitLock *lock, int base, const char *path);

/* Writes in place, because replacing the file would detach every running jail's mount on it. */
gboolean aj_git_lock_rewrite(const AjGitLock *lock, const GString *text);

void aj_git_unlock(AjGitLock *lock);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(AjGitLock, aj_git_unlock)

/*
 * Replaces `old` by `text`, or fails with EEXIST if the file is locked or has changed again. Git
 * does not wait for a lock, so the lock is held only for the write.
 */
gboolean aj_git_replace(int base, const char *path, const GString *old, const GString *text);

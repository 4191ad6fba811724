#include "store/renames.h"

#include <stdio.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "common/tree.h"
#include "store/places.h"
#include "store/projects.h"
#include "store/trust.h"

/*
 * A trust record covers the files' paths, so it cannot move. Instead the old path is recorded as a
 * checkout of the same repository, and its trust is shared like a worktree's.
 */
static const struct {
    const char *directory;
    const char *suffix;
} followers[] = { { "answers", ".ini" }, { "grants", ".ini" }, { "homes", "" } };

static char *find_stored(const AjStore *store, gsize follower, const char *path)
{
    g_autofree char *name = aj_store_name_for_path(path);

    return g_strconcat(store->paths[AJ_STORE_DATA], "/", followers[follower].directory, "/", name,
                       followers[follower].suffix, NULL);
}

/* What an earlier project left under the new name is set aside. */
static gboolean move_stored(const AjStore *store, const char *from, const char *to, GError **error)
{
    for (gsize i = 0; i < G_N_ELEMENTS(followers); i++) {
        g_autofree char *old = find_stored(store, i, from);
        g_autofree char *new = find_stored(store, i, to);
        g_autofree char *aside = g_strdup_printf("%s.%" G_GINT64_FORMAT, new, g_get_real_time());

        if (access(old, F_OK) < 0)
            continue;
        if (rename(new, aside) == 0)
            aj_say("the %s of an earlier project at %s are now in %s", followers[i].directory, to,
                   aside);
        else if (errno != ENOENT)
            return aj_fail_errno(error, "cannot move %s to %s", new, aside);
        if (rename(old, new) < 0)
            return aj_fail_errno(error, "cannot move %s to %s", old, new);
    }
    return TRUE;
}

/* A jail that can rename directories could hand one project's data to another's path. */
static gboolean could_be_a_jails_work(const AjStore *store, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);

    return aj_places_writable_since(store, parent) != AJ_NEVER;
}

/* A jail may have removed the trusted file, and the next run must still notice that. */
static gboolean carry_missing_trust(const AjStore *store, const char *from, const char *to,
                                    GError **error)
{
    g_auto(AjTrust) trust = { 0 };

    return aj_tree_has(to, AJ_PROJECT_FILE) || !aj_trust_load(store, from, &trust, NULL) ||
           trust.digest == NULL || aj_trust_save(store, to, &trust, &trust, FALSE, error);
}

static gboolean follow(const AjStore *store, const AjKnownProject *old, const char *path,
                       GError **error)
{
    gboolean is_main = strcmp(old->repository, old->path) == 0;
    AjKnownProject moved = *old;
    AjKnownProject left = *old;

    moved.path = (char *)path;
    moved.repository = left.repository = is_main ? moved.path : old->repository;
    left.identity = (char *)"";
    if (!move_stored(store, old->path, path, error) ||
        !carry_missing_trust(store, old->path, path, error) ||
        !aj_places_carry(store, old->path, path, error) ||
        !aj_projects_save(store, &moved, error) || !aj_projects_save(store, &left, error))
        return FALSE;
    aj_say("%s was %s; what agentjail keeps for it has followed", path, old->path);
    return TRUE;
}

static gboolean is_known(const AjStore *store, const char *path, const char *identity)
{
    g_autoptr(AjKnownProject) known = aj_projects_find(store, path);

    return known != NULL && strcmp(known->identity, identity) == 0;
}

gboolean aj_renames_follow(const AjStore *store, const char *path, GError **error)
{
    g_autofree char *identity = aj_places_identify(path);

    if (*identity == '\0' || is_known(store, path, identity) || could_be_a_jails_work(store, path))
        return TRUE;

    aj_autofd int lock = aj_store_lock(store);
    if (lock < 0 || is_known(store, path, identity))
        return TRUE;

    g_autoptr(GPtrArray) projects = aj_projects_list(store);
    for (guint i = 0; i < projects->len; i++) {
        const AjKnownProject *old = projects->pdata[i];
        g_autofree char *still_there =
            strcmp(old->identity, identity) == 0 ? aj_places_identify(old->path) : NULL;

        /* A bind mount shows one directory at two paths. */
        if (still_there != NULL && strcmp(still_there, identity) != 0)
            return follow(store, old, path, error);
    }
    return TRUE;
}

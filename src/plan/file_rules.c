#include "plan/file_rules.h"

#include <unistd.h>

#include "common/error.h"
#include "common/path.h"
#include "plan/git_mounts.h"
#include "plan/glob.h"
#include "plan/secret_files.h"

static gboolean prefix_origin(const AjRule *rule, GError **error)
{
    g_autofree char *origin = aj_origin_format(&rule->origin);

    g_prefix_error(error, "%s: ", origin);
    return FALSE;
}

static gboolean is_option(const AjRule *rule)
{
    return rule->origin.layer == AJ_LAYER_OPTIONS && rule->origin.line == 0;
}

/* Whether the verdict gives the jail access to a host file or to a copy of it. */
static gboolean grants(AjVerdict verdict)
{
    return verdict >= AJ_VERDICT_READ || verdict == AJ_VERDICT_REDACT;
}

static gboolean add_matches(AjFileMap *map, const AjRule *rule, gboolean must_exist, GError **error)
{
    /* The jail has its own root directory, so a grant of / is a grant of each entry in it. */
    gboolean whole_root = strcmp(rule->subject, "/") == 0 && rule->verdict == AJ_VERDICT_READ;
    static const char *const kept_private[] = { "/proc", "/dev", "/tmp", NULL };
    AjGlobPurpose purpose = rule->verdict < AJ_VERDICT_READ     ? AJ_GLOB_HIDES
                            : rule->verdict == AJ_VERDICT_WRITE ? AJ_GLOB_WIDENS
                                                                : AJ_GLOB_MAY_NARROW;
    g_autoptr(GPtrArray) paths = aj_glob_expand(whole_root ? "/*" : rule->subject, purpose, error);
    gboolean may_appear = rule->verdict == AJ_VERDICT_SYNC || rule->verdict == AJ_VERDICT_LOGIN;
    gboolean found =
        rule->verdict == AJ_VERDICT_PROTECT || rule->verdict == AJ_VERDICT_PRIVATE || may_appear;

    if (paths == NULL)
        return FALSE;
    for (guint i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];

        if ((whole_root && g_strv_contains(kept_private, path)) ||
            (rule->verdict == AJ_VERDICT_COPY && aj_rule_is_built_in(rule) &&
             access(path, R_OK) < 0 && errno == EACCES))
            continue;

        const AjResolved *place = &aj_file_map_add(map, path, rule)->place;
        found |= place->exists;
        if (grants(rule->verdict) && !may_appear && !place->exists && place->links->len == 0 &&
            place->obstacle == NULL)
            g_ptr_array_remove_index(map->candidates, map->candidates->len - 1);
    }
    if (!found && must_exist && is_option(rule))
        return aj_fail(error, "%s does not exist; check the path, or create it first",
                       rule->subject);
    return TRUE;
}

gboolean aj_file_map_add_rule(AjFileMap *map, const AjPolicy *policy, const AjRule *rule,
                              gboolean must_exist, GError **error)
{
    return rule->verdict == AJ_VERDICT_WATCH || aj_rule_is_by_name(rule, policy) ||
           add_matches(map, rule, must_exist, error) || prefix_origin(rule, error);
}

/* The project goes first, so that a link in it cannot make some other place count as writable. */
static void find_writable(AjFileMap *map, const char *project)
{
    g_hash_table_add(map->writable, (gpointer)project);
    for (guint i = 0; i < map->candidates->len; i++) {
        const AjGrant *grant = map->candidates->pdata[i];
        /* Jails write in agentjail's own directories, which hold the persistent homes. */
        gboolean own = grant->rule->overrides && grant->rule->origin.layer == AJ_LAYER_IMPLIED;

        if ((own || grant->verdict == AJ_VERDICT_WRITE) && grant->place.exists &&
            aj_file_map_untrusted_link(map, &grant->place) == NULL)
            g_hash_table_add(map->writable, grant->place.real);
    }
}

/*
 * A mask must not be lost because an earlier jail put a file or an unsearchable directory on its
 * path.
 */
static gboolean check_obstacle(AjFileMap *map, AjGrant *grant, GError **error)
{
    if (grant->place.obstacle == NULL || grant->verdict == AJ_VERDICT_WRITE)
        return TRUE;

    g_auto(AjResolved) obstacle = { 0 };
    aj_resolve(map->resolver, grant->place.obstacle, &obstacle);
    /* A jail without namespaces can change the mode of any directory of the user's. */
    if (!aj_file_map_is_writable(map, obstacle.real) && grant->verdict != AJ_VERDICT_HIDE)
        return TRUE;

    if (S_ISDIR(obstacle.status.st_mode) && obstacle.status.st_uid == getuid())
        return aj_fail(error, "cannot look into %s; run chmod u+rx on it", obstacle.real);
    /* Protect the file that is in the way. A .git file, for one, decides where the hooks are. */
    if (S_ISREG(obstacle.status.st_mode) && grant->verdict == AJ_VERDICT_PROTECT) {
        g_free(grant->place.real);
        grant->place.real = g_steal_pointer(&obstacle.real);
        grant->place.status = obstacle.status;
        grant->place.exists = TRUE;
    }
    return TRUE;
}

/*
 * A rule whose path leads through a link that a jail could have made may restrict, but not grant.
 */
static gboolean restrict_untrusted_link(AjFileMap *map, AjGrant *grant, GError **error)
{
    const AjLink *link = aj_file_map_untrusted_link(map, &grant->place);

    grant->mask_only |= grant->verdict == AJ_VERDICT_PROTECT &&
                        (link != NULL || grant->rule->origin.layer == AJ_LAYER_IMPLIED);
    if (link == NULL || !grants(grant->verdict))
        return TRUE;

    /* A linked .env in the project needs no warning: its rule is there to restrict. */
    gboolean redacts = grant->verdict == AJ_VERDICT_REDACT;
    if (grant->place.exists && !aj_file_map_is_writable(map, grant->place.real) &&
        !(redacts && aj_file_map_is_writable(map, grant->named))) {
        g_autofree char *origin = aj_origin_format(&grant->rule->origin);
        g_autofree char *problem =
            g_strdup_printf("%s is a link that a jail could have made, so it is not followed; if "
                            "you mean %s, name that",
                            link->path, grant->place.real);

        if (is_option(grant->rule))
            return aj_fail(error, "%s", problem);
        g_ptr_array_add(map->warnings, g_strdup_printf("%s: %s", origin, problem));
    }
    grant->mask_only = TRUE;
    if (!redacts)
        grant->verdict = grant->verdict == AJ_VERDICT_WRITE ? AJ_VERDICT_NONE : AJ_VERDICT_PROTECT;
    return TRUE;
}

/* Only a regular file can be redacted. A password manager may make .env a named pipe. */
static void hide_unless_regular(const AjFileMap *map, AjGrant *grant)
{
    mode_t mode = grant->place.status.st_mode;

    if (grant->verdict != AJ_VERDICT_REDACT || !grant->place.exists || S_ISREG(mode))
        return;
    grant->verdict = AJ_VERDICT_HIDE;
    if (S_ISDIR(mode) && !aj_rule_is_built_in(grant->rule))
        g_ptr_array_add(map->warnings,
                        g_strdup_printf("%s is hidden, since redact takes only files; name those "
                                        "in it, as in %s/* = redact",
                                        grant->named, grant->named));
}

static gboolean check_allowed(const AjFileMap *map, const AjGrant *grant, GError **error)
{
    const char *real = grant->place.real;
    mode_t mode = grant->place.status.st_mode;

    if (grant->verdict == AJ_VERDICT_HIDE || grant->verdict == AJ_VERDICT_NONE ||
        grant->mask_only || grant->rule->origin.layer == AJ_LAYER_IMPLIED)
        return TRUE;

    if (grant->verdict == AJ_VERDICT_WRITE && aj_path_beneath(map->home, real) != NULL)
        return aj_fail(error,
                       "writing %s would let the jail change your whole home, and so run "
                       "code outside; grant the directories in it that you need",
                       real);
    if (strcmp(real, "/") == 0 || strcmp(real, "/dev") == 0 ||
        aj_path_beneath(real, "/dev/pts") != NULL || aj_path_beneath(real, "/proc") != NULL)
        return aj_fail(error, "the jail has a %s of its own; grant single files or devices", real);
    if (S_ISSOCK(mode) && grant->verdict != AJ_VERDICT_WRITE && is_option(grant->rule))
        return aj_fail(error, "%s is a socket, and using one is writing; grant it with --write",
                       real);
    if (grant->verdict == AJ_VERDICT_SYNC && grant->place.exists && !S_ISREG(mode))
        return aj_fail(error, "%s is not a regular file; sync takes single files", real);
    return TRUE;
}

static gboolean is_private_by_default(const AjGrant *grant)
{
    return grant->rule->origin.layer == AJ_LAYER_IMPLIED && grant->verdict == AJ_VERDICT_PRIVATE;
}

static gboolean is_effective(const AjGrant *grant)
{
    if (grant->verdict == AJ_VERDICT_PRIVATE || grant->verdict == AJ_VERDICT_SYNC)
        return TRUE;
    /* A missing hidden path stays, so that `why` can name its rule. */
    if (grant->verdict == AJ_VERDICT_HIDE)
        return TRUE;
    /* A read-only mount does not keep anyone from connecting. */
    return grant->verdict != AJ_VERDICT_NONE && grant->place.exists &&
           (!S_ISSOCK(grant->place.status.st_mode) || grant->verdict == AJ_VERDICT_WRITE);
}

static void keep_if_stronger(AjFileMap *map, AjGrant *grant)
{
    const AjGrant *holder = g_hash_table_lookup(map->winners, grant->place.real);

    /* The private home and scratch already hide the host's, and the jail needs them. */
    if (holder != NULL && is_private_by_default(holder) && holder->text == NULL &&
        grant->verdict <= AJ_VERDICT_PRIVATE)
        return;
    if (holder == NULL || aj_rule_beats(grant->rule, 0, holder->rule, 0))
        aj_file_map_impose(map, grant);
}

static gboolean covers_secrets(const AjGrant *grant)
{
    return grant->verdict == AJ_VERDICT_REDACT ||
           (grant->verdict == AJ_VERDICT_HIDE && grant->mask_only);
}

/* A built-in `redact` rule shows nothing in a directory that the user has hidden. */
static gboolean may_redact(const AjFileMap *map, const AjGrant *grant)
{
    const AjGrant *around = aj_file_map_lookup(map, grant->place.real);

    if (grant->mask_only)
        return aj_grant_shows_host(around);
    return around == NULL || around->verdict != AJ_VERDICT_HIDE ||
           !aj_rule_is_built_in(grant->rule) || aj_rule_is_built_in(around->rule);
}

static gboolean is_overridden(GHashTable *overriding, const AjGrant *grant)
{
    return !grant->rule->overrides && !is_private_by_default(grant) &&
           aj_path_lookup_deepest(overriding, grant->place.real) != NULL;
}

static void pick_winners(AjFileMap *map)
{
    g_autoptr(GHashTable) overriding = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < map->candidates->len; i++) {
        AjGrant *grant = map->candidates->pdata[i];

        if (grant->rule->overrides)
            g_hash_table_insert(overriding, grant->place.real, grant);
    }

    for (guint i = 0; i < map->candidates->len; i++) {
        AjGrant *grant = map->candidates->pdata[i];

        if (is_effective(grant) && grant->verdict != AJ_VERDICT_PROTECT && !covers_secrets(grant) &&
            !is_overridden(overriding, grant))
            keep_if_stronger(map, grant);
    }

    for (guint i = 0; i < map->candidates->len; i++) {
        AjGrant *grant = map->candidates->pdata[i];

        if (is_effective(grant) && covers_secrets(grant) && !is_overridden(overriding, grant) &&
            may_redact(map, grant))
            keep_if_stronger(map, grant);
    }

    /* `protect` rules come last, because they must not make a hidden path visible. */
    for (guint i = 0; i < map->candidates->len; i++) {
        AjGrant *grant = map->candidates->pdata[i];

        if (!is_effective(grant) || grant->verdict != AJ_VERDICT_PROTECT)
            continue;

        const AjGrant *around = aj_file_map_lookup(map, grant->place.real);
        if (grant->mask_only ? around != NULL && around->verdict == AJ_VERDICT_WRITE
                             : around == NULL || (around->verdict != AJ_VERDICT_HIDE &&
                                                  around->verdict != AJ_VERDICT_REDACT))
            keep_if_stronger(map, grant);
    }
}

/* For example, ~/.npmrc may be a link into the project, which is a repository of dotfiles. */
static void warn_of_masks_through_links(AjFileMap *map, const char *project)
{
    for (guint i = 0; i < map->candidates->len; i++) {
        const AjGrant *grant = map->candidates->pdata[i];

        if (grant->verdict == AJ_VERDICT_HIDE && grant->place.exists &&
            grant->place.links->len > 0 && aj_path_beneath(grant->place.real, project) != NULL &&
            aj_path_beneath(grant->named, project) == NULL && !is_option(grant->rule) &&
            aj_file_map_lookup(map, grant->place.real) == grant)
            g_ptr_array_add(map->warnings, g_strdup_printf("%s is hidden, being your %s",
                                                           grant->place.real, grant->named));
    }
}

gboolean aj_file_map_judge(AjFileMap *map, const AjPolicy *policy, const AjRepository *repository,
                           GError **error)
{
    find_writable(map, policy->context->project);
    for (guint i = 0; i < map->candidates->len; i++) {
        AjGrant *grant = map->candidates->pdata[i];

        if (grant->is_carried)
            continue;
        hide_unless_regular(map, grant);
        aj_git_leave_tracked_hooks(grant, repository, policy->context->project);
        if (!check_obstacle(map, grant, error) || !restrict_untrusted_link(map, grant, error) ||
            !check_allowed(map, grant, error))
            return prefix_origin(grant->rule, error);
        grant->is_login = grant->rule->verdict == AJ_VERDICT_LOGIN &&
                          grant->verdict == AJ_VERDICT_SYNC &&
                          aj_policy_number(policy, AJ_SETTING_NETWORK) != AJ_NETWORK_HOST;
    }
    pick_winners(map);
    warn_of_masks_through_links(map, policy->context->project);
    return TRUE;
}

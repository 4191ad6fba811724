#include "plan/secret_grants.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/path.h"
#include "common/tree.h"
#include "plan/secret_files.h"
#include "protocol/parse_client.h"

enum {
    MAX_SETTINGS_BYTES = 4 << 20,
    MAX_FIXTURE_BYTES = 1 << 16,
};

/* A jail may have made the link, to hide one of git's files or of the system's from the next run.
 */
static gboolean may_follow(const AjGrant *grant, GHashTable *found)
{
    return grant->place.exists && grant->place.status.st_uid == getuid() &&
           !aj_is_under_dot_git(grant->place.real) &&
           !g_hash_table_contains(found, grant->place.real);
}

/* A link's name tells its target's format, which a jail must not choose by adding another link. */
static void hide_if_renamed(AjGrant *grant, GHashTable *linked)
{
    char *name = strrchr(grant->named, '/');
    const char *earlier = g_hash_table_lookup(linked, grant->place.real);

    if (earlier != NULL && strcmp(earlier, name) != 0)
        grant->verdict = AJ_VERDICT_HIDE;
    g_hash_table_insert(linked, grant->place.real, grant->verdict == AJ_VERDICT_HIDE ? "" : name);
}

/* As when ~/.npmrc links into the project. The rule for that name is the one that counts. */
static gboolean is_covered(const AjFileMap *map, guint count, const char *real)
{
    for (guint i = 0; i < count; i++) {
        const AjGrant *grant = map->candidates->pdata[i];

        if ((grant->verdict == AJ_VERDICT_HIDE || grant->verdict == AJ_VERDICT_REDACT) &&
            aj_rule_is_built_in(grant->rule) && strcmp(grant->place.real, real) == 0)
            return TRUE;
    }
    return FALSE;
}

/* Also TRUE for a file that cannot be read as its format. */
static gboolean may_hold_secret(const char *path)
{
    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, path, MAX_SETTINGS_BYTES);
    const char *arguments[] = { g_str_has_suffix(path, ".toml") ? "toml" : "json", path, NULL };

    if (text == NULL || strspn(text->str, " \t\r\n") == text->len)
        return text == NULL;

    g_auto(GStrv) answer = aj_parse(AJ_PARSE_REDACT, text->str, text->len, arguments);
    return answer == NULL || g_strv_length(answer) != 2;
}

/*
 * The mask of a watched file is read-only, so an agent's settings get one only for a secret. A link
 * gets none, or its name would choose the format of a file such as .env.
 */
static void leave_plain_settings(AjFileMap *map, const AjPolicy *policy)
{
    for (guint i = map->candidates->len; i-- > 0;) {
        AjGrant *grant = map->candidates->pdata[i];
        const char *name = aj_path_beneath(grant->named, policy->context->project);

        /* A pattern is for an agent's own directory, which may be the project. */
        if (grant->verdict != AJ_VERDICT_REDACT || !aj_rule_is_built_in(grant->rule) ||
            name == NULL || !g_str_has_suffix(grant->rule->subject, name) ||
            !aj_is_watched(policy, grant->named))
            continue;
        grant->mask_only = TRUE;
        if (grant->place.links->len > 0 || !S_ISREG(grant->place.status.st_mode) ||
            !aj_file_map_plans(map, grant->place.real) || !may_hold_secret(grant->place.real))
            g_ptr_array_remove_index(map->candidates, i);
    }
}

/* The home may be a checkout of dotfiles, but is too large to search. */
static gboolean is_in_checkout(const AjFileMap *map, const AjNameRules *rules, const char *real)
{
    g_autofree char *each = g_strdup(real);

    for (; aj_path_beneath(map->home, each) == NULL; aj_path_pop(each)) {
        g_autofree char *dot_git = g_build_filename(each, ".git", NULL);

        if (aj_tree_has(each, ".git") || map->history.was_untracked(dot_git, map->history.data))
            return TRUE;
        if (aj_name_rules_skip(rules, strrchr(each, '/') + 1))
            break;
    }
    return FALSE;
}

static GArray *search(AjFileMap *map, AjNameRules *rules, const char *project, GError **error)
{
    g_autoptr(GHashTable) tops = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GList) changed = map->changed == NULL ? NULL : g_hash_table_get_keys(map->changed);

    if (map->changed == NULL)
        g_hash_table_add(tops, (gpointer)project);
    for (const GList *path = changed; path != NULL; path = path->next)
        if (aj_file_map_plans(map, path->data) && S_ISDIR(aj_tree_look(path->data).st_mode))
            g_hash_table_add(tops, path->data);
    for (guint i = 0; i < map->candidates->len; i++) {
        const AjGrant *grant = map->candidates->pdata[i];
        char *real = grant->place.real;

        if (!aj_grant_shows_host(grant) || aj_rule_is_built_in(grant->rule) ||
            !S_ISDIR(grant->place.status.st_mode) || aj_path_beneath(real, project) != NULL ||
            !is_in_checkout(map, rules, real))
            continue;
        aj_name_rules_extend(rules, real);
        if (aj_file_map_plans(map, real))
            g_hash_table_add(tops, real);
    }
    return aj_name_rules_search(rules, tops, map->repositories, error);
}

/* A later search finds neither a changed path that is a file, nor a link from elsewhere to one. */
static void add_known(const AjFileMap *map, const AjFileMap *old, const AjPolicy *policy,
                      const AjNameRules *rules, GArray *files, GHashTable *found)
{
    for (guint i = 0; old != NULL && i < old->candidates->len; i++) {
        const AjGrant *grant = old->candidates->pdata[i];

        if (!aj_file_map_plans(map, grant->place.real) || S_ISDIR(grant->place.status.st_mode) ||
            g_hash_table_contains(found, grant->named))
            continue;

        g_autofree char *directory = g_path_get_dirname(grant->named);
        const AjRule *rule = aj_name_rules_match(rules, directory, strrchr(grant->named, '/') + 1);

        /* It is a hard link under another name. */
        if (rule == NULL && aj_rule_is_by_name(grant->rule, policy) &&
            aj_name_rules_hold_in(rules, directory))
            rule = grant->rule;
        if (rule == NULL)
            continue;
        g_array_append_vals(files, &(AjSecretFile){ g_strdup(grant->named), rule, FALSE }, 1);
        g_hash_table_add(found, grant->named);
    }
}

gboolean aj_secret_grants_add(AjFileMap *map, const AjFileMap *old, const AjPolicy *policy,
                              GError **error)
{
    g_autoptr(AjNameRules) rules = aj_name_rules_new(policy);
    g_autoptr(GArray) files =
        rules == NULL ? NULL : search(map, rules, policy->context->project, error);
    g_autoptr(GHashTable) found = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) linked = g_hash_table_new(g_str_hash, g_str_equal);

    leave_plain_settings(map, policy);

    guint earlier = map->candidates->len;
    if (files == NULL)
        return rules == NULL;
    for (guint i = 0; i < files->len; i++)
        g_hash_table_add(found, g_array_index(files, AjSecretFile, i).path);
    add_known(map, old, policy, rules, files, found);
    for (guint i = 0; i < files->len; i++) {
        const AjSecretFile *file = &g_array_index(files, AjSecretFile, i);

        /* A jail could have closed it, so that the files in it get no masks. */
        if (file->is_closed) {
            aj_file_map_imply(map, file->path, AJ_VERDICT_HIDE, TRUE,
                              "it cannot be searched for secrets until you run chmod u+rx on it")
                ->is_untracked = TRUE;
            continue;
        }

        AjGrant *grant = aj_file_map_add(map, file->path, file->rule);
        grant->mask_only = TRUE;
        if ((aj_rule_is_built_in(file->rule) && is_covered(map, earlier, grant->place.real)) ||
            (grant->place.links->len > 0 && !may_follow(grant, found)))
            grant->verdict = AJ_VERDICT_NONE;
        else if (grant->place.links->len > 0)
            hide_if_renamed(grant, linked);
    }
    return TRUE;
}

static gboolean is_by_default(const AjGrant *grant, const AjPolicy *policy)
{
    return (grant->verdict == AJ_VERDICT_HIDE || grant->verdict == AJ_VERDICT_REDACT) &&
           grant->rule->origin.layer == AJ_LAYER_PROFILES && grant->place.exists &&
           aj_rule_is_built_in(grant->rule) &&
           (aj_path_beneath(grant->named, policy->context->project) != NULL ||
            aj_rule_is_by_name(grant->rule, policy));
}

static gboolean is_withheld(const AjFileMap *map, const char *project, const char *real)
{
    for (guint i = 0; i < map->candidates->len; i++) {
        const AjGrant *grant = map->candidates->pdata[i];

        if (grant->verdict != AJ_VERDICT_NONE && !aj_grant_shows_host(grant) &&
            aj_path_beneath(grant->place.real, project) != NULL &&
            aj_path_beneath(real, grant->place.real) != NULL)
            return TRUE;
    }
    return FALSE;
}

static char *digest_key(const AjGrant *grant)
{
    g_autoptr(GString) text = grant->rule->verdict == AJ_VERDICT_HIDE
                                  ? aj_tree_read(AT_FDCWD, grant->place.real, MAX_FIXTURE_BYTES)
                                  : NULL;

    return text == NULL || text->len == 0
               ? NULL
               : g_compute_checksum_for_data(G_CHECKSUM_SHA256, (guchar *)text->str, text->len);
}

/* A build copies the tests' keys into its output. The jail can read their originals anyway. */
static void leave_copies_of_tracked(const AjFileMap *map, const char *project,
                                    const GPtrArray *grants)
{
    g_autoptr(GHashTable) untracked = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) shown = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    GHashTableIter each;

    for (guint i = 0; i < grants->len; i++) {
        AjGrant *grant = grants->pdata[i];
        char *digest = aj_path_beneath(grant->named, project) != NULL ? digest_key(grant) : NULL;

        if (digest != NULL && grant->is_untracked)
            g_hash_table_insert(untracked, grant, digest);
        else if (digest != NULL)
            g_hash_table_insert(shown, digest, grant->place.real);
    }
    g_hash_table_iter_init(&each, untracked);
    for (gpointer key, digest; g_hash_table_iter_next(&each, &key, &digest);) {
        AjGrant *grant = key;
        const char *original = g_hash_table_lookup(shown, digest);

        if (original != NULL && !is_withheld(map, project, original)) {
            grant->is_untracked = FALSE;
            grant->verdict = AJ_VERDICT_NONE;
        }
    }
}

/* The jail may see the target of such a link, but not the repository that tracks it. */
static gboolean leaves_project(const AjGrant *grant, const char *project)
{
    return aj_path_beneath(grant->named, project) != NULL &&
           aj_path_beneath(grant->place.real, project) == NULL;
}

/*
 * A built-in rule covers no tracked file, since git could not check it out. Nor does it cover a
 * directory, since one named .env is a Python environment.
 */
void aj_secret_grants_settle(AjFileMap *map, const AjPolicy *policy, const AjRepository *repository)
{
    const char *project = policy->context->project;
    g_autoptr(GPtrArray) doubtful = g_ptr_array_new();
    g_autoptr(GPtrArray) paths = g_ptr_array_new();

    for (guint i = 0; i < map->candidates->len; i++) {
        AjGrant *grant = map->candidates->pdata[i];
        const char *real = grant->place.real;

        /* The other built-in rules are for settings, which can name programs. */
        grant->takes_edits =
            grant->verdict == AJ_VERDICT_REDACT &&
            (!aj_rule_is_built_in(grant->rule) || aj_rule_is_by_name(grant->rule, policy)) &&
            grant->place.links->len == 0 && grant->place.status.st_nlink == 1 &&
            aj_secret_grants_allow_edits(map, policy, real);
        if (!is_by_default(grant, policy))
            continue;

        grant->is_untracked = !S_ISDIR(grant->place.status.st_mode) &&
                              !(grant->verdict == AJ_VERDICT_HIDE &&
                                S_ISREG(grant->place.status.st_mode) && aj_is_public_pem(real));
        /* A jail can add any name to the index, so a file that was once untracked stays covered. */
        if (!grant->is_untracked) {
            grant->verdict = AJ_VERDICT_NONE;
        } else if (!map->history.was_untracked(real, map->history.data) &&
                   !leaves_project(grant, project)) {
            g_ptr_array_add(doubtful, grant);
            g_ptr_array_add(paths, (gpointer)real);
        }
    }

    g_autoptr(GHashTable) tracked =
        aj_find_tracked(paths, repository->is_vouched_for ? repository->checkout : project);
    for (guint i = 0; i < doubtful->len; i++) {
        AjGrant *grant = doubtful->pdata[i];

        grant->is_untracked = !g_hash_table_contains(tracked, grant->place.real);
        if (aj_is_left_to_git(tracked, grant->place.real, grant->rule))
            grant->verdict = AJ_VERDICT_NONE;
    }
    leave_copies_of_tracked(map, project, doubtful);
}

gboolean aj_is_watched(const AjPolicy *policy, const char *path)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_FILESYSTEM];

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];
        g_autofree char *beneath =
            rule->verdict == AJ_VERDICT_WATCH ? g_strconcat(rule->subject, "/**", NULL) : NULL;

        if (beneath != NULL && aj_path_matches(path, beneath))
            return TRUE;
    }
    return FALSE;
}

/* agentjail writes the edit, so the guard would take a watched file's change for the user's. */
gboolean aj_secret_grants_allow_edits(const AjFileMap *map, const AjPolicy *policy,
                                      const char *real)
{
    for (guint i = 0; i < map->candidates->len; i++) {
        const AjGrant *grant = map->candidates->pdata[i];

        if (grant->rule->verdict == AJ_VERDICT_PROTECT && strcmp(grant->place.real, real) == 0)
            return FALSE;
    }
    return !aj_is_watched(policy, real) && !aj_is_under_dot_git(real);
}

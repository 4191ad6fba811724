#include "plan/git_grants.h"

#include <fcntl.h>
#include <stdlib.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "git/config.h"
#include "git/control_files.h"
#include "plan/environment.h"
#include "plan/glob.h"
#include "policy/expand.h"

enum {
    MAX_INCLUDE_DEPTH = 3,
};

/* A config that contains none of these words names no other file, so it need not be parsed. */
#define FILE_WORDS "include excludesfile attributesfile template sslcainfo"

static const char reason[] = "the project's repository";
static const char *const file_keys[] = { "core.excludesfile", "core.attributesfile",
                                         "commit.template", "http.sslcainfo", NULL };

static void imply_in(AjFileMap *files, const char *directory, const char *name, AjVerdict verdict)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);

    aj_file_map_imply(files, path, verdict, FALSE, reason);
}

/* If .git leads elsewhere, the rules that restrict .git/… apply to that directory too. */
static void repeat_protection(AjPlan *plan, const char *dot_git)
{
    const GPtrArray *rules = plan->policy->rules[AJ_SECTION_FILESYSTEM];
    g_autofree char *from = aj_glob_escape(dot_git);
    g_autofree char *to = aj_glob_escape(plan->repository.common_directory);

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];
        const char *rest = aj_path_beneath(rule->subject, from);

        if (rest == NULL || *rest == '\0' || rule->verdict > AJ_VERDICT_READ)
            continue;

        g_autofree char *pattern = g_build_filename(to, rest, NULL);
        g_autoptr(GPtrArray) paths = aj_glob_expand(pattern, AJ_GLOB_HIDES, NULL);
        for (guint j = 0; paths != NULL && j < paths->len; j++)
            imply_in(plan->files, paths->pdata[j], NULL, MIN(rule->verdict, AJ_VERDICT_PROTECT));
    }
    for (const AjControlFile *file = aj_control_files; file->pattern != NULL; file++)
        if (file->protection & AJ_PROTECT_IN_LINKED)
            imply_in(plan->files, plan->repository.git_directory, file->pattern,
                     AJ_VERDICT_PROTECT);
}

/* Some users keep their worktrees inside the bare repository. */
static void hide_other_checkouts(AjPlan *plan)
{
    static const char *const git_directories[] = {
        "branches", "hooks", "info",     "lfs",      "logs",      "modules",
        "objects",  "refs",  "reftable", "rr-cache", "worktrees", NULL,
    };
    const char *common = plan->repository.common_directory;
    aj_autofd int directory = aj_tree_open(AT_FDCWD, common, O_PATH);
    g_autoptr(GPtrArray) names = aj_tree_list(directory);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        aj_autofd int entry = aj_tree_open(directory, names->pdata[i], O_PATH | O_DIRECTORY);

        if (entry >= 0 && !g_strv_contains(git_directories, names->pdata[i]))
            imply_in(plan->files, common, names->pdata[i], AJ_VERDICT_HIDE);
    }
}

static AjVerdict find_project_verdict(const AjPolicy *policy)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_FILESYSTEM];
    g_autofree char *subject = aj_glob_escape(policy->context->project);

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (rule->verdict == AJ_VERDICT_WRITE && strcmp(rule->subject, subject) == 0)
            return AJ_VERDICT_WRITE;
    }
    return AJ_VERDICT_READ;
}

/*
 * Without this check, a jail with --write DIR could make DIR look like the project's repository,
 * and so get it in every later run.
 */
static gboolean could_be_forged(const AjPlan *plan, const char *dot_git)
{
    g_autofree char *objects = g_build_filename(plan->repository.common_directory, "objects", NULL);

    return aj_file_map_is_tainted(plan->files, objects, aj_tree_birth(objects)) &&
           aj_file_map_is_tainted(plan->files, dot_git, aj_tree_birth(dot_git)) &&
           strstr(plan->repository.common_directory, "/.git/modules/") == NULL;
}

void aj_git_grants_imply(AjPlan *plan)
{
    const char *project = plan->policy->context->project;
    const AjRepository *repository = &plan->repository;
    g_autofree char *dot_git = g_build_filename(project, ".git", NULL);

    aj_repository_find(project, &plan->repository);
    if (repository->git_directory == NULL)
        return;

    aj_file_map_imply(plan->files, AJ_GIT_SCRATCH, AJ_VERDICT_PRIVATE, FALSE,
                      "the jail's own git settings")
        ->scratch = "git";
    if (strcmp(repository->git_directory, dot_git) == 0)
        return;

    repeat_protection(plan, dot_git);
    plan->repository.is_vouched_for &= !could_be_forged(plan, dot_git);
    if (!repository->is_vouched_for || aj_path_beneath(repository->common_directory, project) ||
        aj_path_beneath(plan->files->home, repository->common_directory))
        return;

    imply_in(plan->files, repository->common_directory, NULL, find_project_verdict(plan->policy));
    if (aj_path_beneath(project, repository->common_directory) != NULL)
        hide_other_checkouts(plan);
}

static char *resolve_setting(const AjPlan *plan, const char *file, const char *value)
{
    g_autofree char *directory = g_path_get_dirname(file);

    if (g_str_has_prefix(value, "~/"))
        return g_build_filename(plan->policy->context->home, value + 2, NULL);
    return g_canonicalize_filename(value, directory);
}

/*
 * People keep tokens in included files, so the jail gets only the identity and file names from one.
 */
static void offer_identity(AjPlan *plan, const char *path, GHashTable *config)
{
    g_autoptr(GString) text = g_string_new("# agentjail shows only your identity here\n");
    g_autoptr(GList) keys = g_hash_table_get_keys(config);

    for (const GList *key = keys; key != NULL; key = key->next)
        if (strcmp(key->data, "user.name") == 0 || strcmp(key->data, "user.email") == 0 ||
            g_strv_contains(file_keys, key->data) || aj_control_key_is_include(key->data))
            aj_git_config_set(text, key->data, g_hash_table_lookup(config, key->data));
    aj_file_map_offer_text(plan->files, path, text->str, "your git identity");
}

/* The key may have a URL in its middle. */
static gboolean names_authority(const char *key)
{
    return g_str_has_prefix(key, "http.") && g_str_has_suffix(key, ".sslcainfo");
}

static void add_authority(AjPlan *plan, const char *key, const char *path, gboolean is_for_keeper)
{
    AjGitAuthority authority = { g_string_chunk_insert(plan->files->texts, path), NULL };
    const char *start = strchr(key, '.') + 1;
    g_autofree char *url = g_strndup(start, MAX(strrchr(key, '.') - start, 0));
    g_autofree char *host = *url == '\0' ? g_strdup("*") : NULL;

    if (host == NULL)
        g_uri_split(url, G_URI_FLAGS_NONE, NULL, NULL, &host, NULL, NULL, NULL, NULL, NULL);
    if (is_for_keeper && host != NULL)
        authority.hosts = g_string_chunk_insert(plan->files->texts, host);
    g_array_append_val(plan->git_authorities, authority);
}

static void follow_user_config(AjPlan *plan, const char *path, int depth)
{
    g_auto(AjResolved) place = { 0 };

    aj_resolve(plan->files->resolver, path, &place);
    const AjGrant *grant = aj_file_map_lookup(plan->files, place.real);

    if (!place.exists || aj_file_map_untrusted_link(plan->files, &place) != NULL ||
        aj_file_map_is_tainted(plan->files, place.real, aj_nanoseconds(&place.status.st_ctim)) ||
        (depth == 0 && (grant == NULL || grant->verdict < AJ_VERDICT_REDACT)))
        return;

    g_autoptr(GHashTable) config =
        aj_git_config_search(place.real, depth == 0 ? FILE_WORDS : FILE_WORDS " user");
    g_autoptr(GList) keys = g_hash_table_get_keys(config);

    if (depth > 0)
        offer_identity(plan, path, config);
    for (const GList *key = keys; key != NULL; key = key->next) {
        for (char **value = g_hash_table_lookup(config, key->data); *value != NULL; value++) {
            g_autofree char *named = resolve_setting(plan, path, *value);

            if (aj_control_key_is_include(key->data) && depth < MAX_INCLUDE_DEPTH)
                follow_user_config(plan, named, depth + 1);
            else if (g_strv_contains(file_keys, key->data) &&
                     g_file_test(named, G_FILE_TEST_IS_REGULAR))
                aj_file_map_offer(plan->files, named, "named in your git settings");
            if (names_authority(key->data))
                add_authority(plan, key->data, named, TRUE);
        }
    }
}

static void find_identity(AjPlan *plan)
{
    static const char *const files[] = { "~/.gitconfig",
                                         "${XDG_CONFIG_HOME:-~/.config}/git/config" };

    for (gsize i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *path = NULL;

        if (aj_expand(files[i], plan->policy->context, 0, &path, NULL) && *path == '/')
            follow_user_config(plan, path, 0);
    }
}

/* These settings are not the user's own, so only a file that the jail can read counts. */
static void find_authorities(AjPlan *plan, const char *directory, const char *name,
                             gboolean is_for_keeper)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    /* Git reads a relative path from the top of the project. */
    g_autofree char *in_project = g_build_filename(plan->policy->context->project, name, NULL);
    g_autoptr(GHashTable) config = aj_git_config_search(path, "sslcainfo");
    g_autoptr(GList) keys = g_hash_table_get_keys(config);

    for (const GList *key = keys; key != NULL; key = key->next) {
        if (!names_authority(key->data))
            continue;

        g_autofree char *named =
            resolve_setting(plan, in_project, aj_git_config_get(config, key->data));
        g_autofree char *real = realpath(named, NULL);
        if (real != NULL && aj_grant_shows_host(aj_file_map_lookup(plan->files, real)))
            add_authority(plan, key->data, real, is_for_keeper);
    }
}

static void seal_main_checkout(AjPlan *plan)
{
    g_autofree char *path = g_strconcat(plan->repository.common_directory, "/", NULL);
    char *dot_git = strstr(path, "/.git/");

    if (dot_git == NULL || dot_git == path)
        return;
    *dot_git = '\0';
    aj_file_map_seal(plan->files, path, "another checkout of the project's repository");
}

void aj_git_grants_complete(AjPlan *plan)
{
    const char *common = plan->repository.common_directory;

    find_identity(plan);
    find_authorities(plan, "/etc", "gitconfig", TRUE);
    if (common == NULL)
        return;

    if (aj_grant_shows_host(aj_file_map_lookup(plan->files, common))) {
        find_authorities(plan, common, "config", FALSE);
        seal_main_checkout(plan);
    } else if (!plan->repository.is_vouched_for) {
        g_ptr_array_add(
            plan->warnings,
            g_strdup_printf(
                ".git leads to %s, which does not point back or is a jail's work, so git will "
                "not work; if that is this project's repository, grant it with --write",
                common));
    }
}

gboolean aj_git_grants_keep_worktrees(AjPlan *plan, GError **error)
{
    const char *common = plan->repository.common_directory;

    if (common == NULL || !aj_grant_shows_host(aj_file_map_lookup(plan->files, common)) ||
        !aj_tree_has(common, "worktrees"))
        return TRUE;
    return aj_environment_add_git_setting(&plan->environment, "gc.worktreePruneExpire", "never",
                                          error);
}

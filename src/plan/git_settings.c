#include "plan/git_settings.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/config.h"
#include "git/control_files.h"
#include "plan/derived.h"
#include "plan/programs.h"
#include "policy/expand.h"
#include "protocol/parse_client.h"

enum {
    MAX_INCLUDE_DEPTH = 10, /* git's own limit */
    MAX_HOOK_DEPTH = 3,
    MAX_HOOK_FILES = 200,
};

static const char reason[] = "named in your git settings";

/* Not user.signingKey or http.sslKey, which name private keys. */
static const char file_keys[] =
    "core\\.(excludes|attributes)file|commit\\.template|http\\.(.*\\.)?sslcainfo|mailmap\\.file|"
    "blame\\.ignorerevsfile|diff\\.orderfile|format\\.signaturefile|(.*\\.)?fsck\\.skiplist|"
    "gpg\\.ssh\\.(allowedsigners|revocation)file";
static const char directory_keys[] = "core\\.hookspath|init\\.templatedir";
/* Not core.askPass, whose script is often nothing but the password. */
static const char command_keys[] =
    "(alias|pager)\\..*|core\\.(fsmonitor|sshcommand)|diff\\.external|interactive\\.difffilter|"
    ".*\\.(clean|smudge|process|textconv|command|driver|cmd|program|editor|pager|helper)|"
    "(diff|merge)tool\\..*\\.path";

typedef struct {
    AjPlan *plan;
    GHashTable *seen; /* real paths of configs */
} Search;

static void follow_config(Search *search, const char *path, int depth);

static char *resolve_setting(const AjPlan *plan, const char *file, const char *value)
{
    g_autofree char *directory = g_path_get_dirname(file);

    if (g_str_has_prefix(value, "~/"))
        return g_build_filename(plan->policy->context->home, value + 2, NULL);
    return g_canonicalize_filename(value, directory);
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

/* Git passes over a missing hook or include without a word. A rule that hides it is the user's. */
static void warn_if_missing(AjPlan *plan, const char *path)
{
    g_autofree char *real = aj_tree_realpath(path);
    const AjGrant *grant = real == NULL ? NULL : aj_file_map_lookup(plan->files, real);

    if (real != NULL && !aj_derived_is_visible(plan, real) &&
        (grant == NULL || aj_rule_is_built_in(grant->rule)))
        g_ptr_array_add(plan->warnings,
                        g_strdup_printf("git in the jail does without your %s, which may hold a "
                                        "secret or be a jail's work; to use it: --read %s",
                                        path, path));
}

/* Returns a config's text without the settings that hold secrets, or NULL if it is malformed. */
static GString *remove_secrets(const char *real, const GString *text)
{
    if (!aj_git_config_may_hold_secret(text))
        return aj_text_copy(text);

    g_auto(GStrv) answer =
        aj_parse(AJ_PARSE_REDACT, text->str, text->len, (const char *[]){ "git", real, NULL });
    if (answer == NULL || g_strv_length(answer) < 2)
        return NULL;

    g_autoptr(GString) redacted = g_string_new(answer[1]);
    if (answer[2] == NULL)
        return g_steal_pointer(&redacted);

    g_autoptr(GHashTable) before = aj_git_config_parse(text);
    g_autoptr(GHashTable) after = aj_git_config_parse(redacted);
    if (before == NULL || after == NULL)
        return NULL;

    g_autoptr(GPtrArray) keys = aj_git_config_diff(before, after);
    for (guint i = 0; i < keys->len; i++)
        if (g_hash_table_contains(after, keys->pdata[i]))
            aj_git_config_set(redacted, keys->pdata[i], NULL);
    return g_steal_pointer(&redacted);
}

/*
 * No rule has asked for this file, so the jail gets no use of its secrets. A placeholder that goes
 * nowhere would make git fail where it needs no login, so those settings are left out.
 */
static void offer_config(AjPlan *plan, const char *path, const char *real, gboolean is_included)
{
    /* It may still need the links on the way to it. */
    if (aj_derived_is_visible(plan, real)) {
        aj_derived_offer(plan, path, reason);
        return;
    }

    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, real, AJ_GIT_CONFIG_MAX_BYTES);
    g_autoptr(GString) shown = text == NULL ? NULL : remove_secrets(real, text);

    if (shown == NULL)
        return;

    gboolean is_whole = g_string_equal(shown, text);
    /* git config --global needs a copy that it can replace. */
    gboolean needs_copy =
        !is_included && aj_path_beneath(path, plan->policy->context->home) != NULL;

    if ((plan->features & AJ_HAS_MOUNTS) && !(is_whole && needs_copy))
        aj_derived_offer_text(plan, path, shown->str, "your git settings, without their secrets");
    else if (is_whole && !needs_copy)
        aj_derived_offer(plan, path, reason);
    else
        aj_derived_offer_redacted(plan, path, "git", "your git settings");
}

/* A hook with a token must still run, so it gets placeholders. Dot files stay out. */
static void offer_hooks(AjPlan *plan, const char *path, gboolean wants_data, int depth,
                        guint *count)
{
    g_autoptr(GPtrArray) names = aj_tree_list_path(path);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        const char *name = names->pdata[i];
        g_autofree char *file = g_build_filename(path, name, NULL);

        if (*name == '.' || g_str_has_suffix(name, ".sample") || !S_ISREG(aj_tree_stat(file)))
            continue;
        if (!wants_data && !aj_tree_access(file, X_OK))
            continue;
        if (++*count <= MAX_HOOK_FILES)
            aj_program_offer_redacted(plan, file, reason);
        if (depth == 0 && aj_tree_access(file, X_OK))
            warn_if_missing(plan, file);
    }
    for (guint i = 0; names != NULL && wants_data && depth < MAX_HOOK_DEPTH && i < names->len;
         i++) {
        g_autofree char *child = g_build_filename(path, names->pdata[i], NULL);

        if (*(const char *)names->pdata[i] != '.' && *count < MAX_HOOK_FILES &&
            !g_file_test(child, G_FILE_TEST_IS_SYMLINK))
            offer_hooks(plan, child, wants_data, depth + 1, count);
    }
}

static void follow_setting(Search *search, const char *path, const char *key, const char *value,
                           int depth)
{
    AjPlan *plan = search->plan;
    g_autofree char *named = resolve_setting(plan, path, value);
    /* Git takes any other relative path from the project. */
    gboolean is_absolute = *value == '/' || g_str_has_prefix(value, "~/");
    guint count = 0;

    if (names_authority(key))
        add_authority(plan, key, named, TRUE);

    if (aj_control_key_is_include(key)) {
        follow_config(search, named, depth + 1);
        warn_if_missing(plan, named);
    } else if (is_absolute && aj_text_matches(file_keys, key)) {
        if (S_ISREG(aj_tree_stat(named)))
            aj_derived_offer(plan, named, reason);
    } else if (!aj_derived_is_on(plan) || strchr(value, '/') == NULL) {
        return;
    } else if (is_absolute && aj_text_matches(directory_keys, key)) {
        g_autofree char *real = aj_tree_realpath(named);
        /* Hooks may also lie among other files, as in ~/bin or ~/dotfiles. */
        gboolean wants_data =
            strcmp(key, "init.templatedir") == 0 ||
            (real != NULL && aj_text_matches("(?si).*(hook|husky)[^/]*(/_)?", real));

        if (real != NULL && !aj_derived_is_shared(plan, real))
            offer_hooks(plan, named, wants_data, 0, &count);
        else
            warn_if_missing(plan, named);
    } else if (aj_text_matches(command_keys, key)) {
        aj_program_offer_named(plan, value + (*value == '!'), reason);
    }
}

/* Returns NULL if it is malformed or names no other file. Most need no parser to tell that. */
static GHashTable *read_if_it_names_files(const char *real)
{
    static const char signs[] = "(?si).*?(include|sslcainfo|=[^\\n]*/|\\\\\\r?\\n).*";
    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, real, AJ_GIT_CONFIG_MAX_BYTES);

    return text != NULL && aj_text_matches(signs, text->str) ? aj_git_config_parse(text) : NULL;
}

static void follow_config(Search *search, const char *path, int depth)
{
    AjPlan *plan = search->plan;
    g_auto(AjResolved) place = { 0 };

    aj_resolve(plan->files->resolver, path, &place);
    if (!S_ISREG(place.status.st_mode) || depth > MAX_INCLUDE_DEPTH ||
        !g_hash_table_add(search->seen, g_strdup(place.real)))
        return;

    gboolean is_trusted = aj_derived_is_trusted(plan, &place);
    if (depth > 0 ? is_trusted : aj_derived_is_on(plan))
        offer_config(plan, path, place.real, depth > 0);
    if (!aj_derived_is_visible(plan, place.real))
        return;

    g_autoptr(GHashTable) config = read_if_it_names_files(place.real);
    g_autoptr(GList) keys = config == NULL ? NULL : g_hash_table_get_keys(config);

    for (const GList *key = keys; key != NULL; key = key->next) {
        for (char **value = g_hash_table_lookup(config, key->data); *value != NULL; value++) {
            g_autofree char *named = resolve_setting(plan, path, *value);

            if (is_trusted)
                follow_setting(search, path, key->data, *value, depth);
            else if (aj_control_key_is_include(key->data) ||
                     strcmp(key->data, "core.hookspath") == 0)
                warn_if_missing(plan, named);
        }
    }
}

void aj_git_settings_offer(AjPlan *plan)
{
    static const char *const files[] = {
        "${GIT_CONFIG_SYSTEM:-/etc/gitconfig}",
        "${XDG_CONFIG_HOME:-~/.config}/git/config",
        "~/.gitconfig",
        "$GIT_CONFIG_GLOBAL",
    };
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Search search = { plan, seen };

    for (gsize i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *path = NULL;

        if (aj_expand(files[i], plan->policy->context, 0, &path, NULL) && path != NULL &&
            *path == '/')
            follow_config(&search, path, 0);
    }
}

void aj_git_settings_find_authorities(AjPlan *plan, const char *git_directory)
{
    g_autofree char *path = g_build_filename(git_directory, "config", NULL);
    /* Git reads a relative path from the top of the project. */
    g_autofree char *in_project = g_build_filename(plan->policy->context->project, "config", NULL);
    g_autoptr(GHashTable) config = aj_git_config_search(path, "sslcainfo");
    g_autoptr(GList) keys = g_hash_table_get_keys(config);

    for (const GList *key = keys; key != NULL; key = key->next) {
        if (!names_authority(key->data))
            continue;

        g_autofree char *named =
            resolve_setting(plan, in_project, aj_git_config_get(config, key->data));
        g_autofree char *real = aj_tree_realpath(named);
        if (real != NULL && aj_grant_shows_host(aj_file_map_lookup(plan->files, real)))
            add_authority(plan, key->data, real, FALSE);
    }
}

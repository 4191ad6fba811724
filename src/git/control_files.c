#include "git/control_files.h"

#include <fcntl.h>

#include "common/fd.h"
#include "common/lookup_error.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "git/config.h"

/* The settings that hold a command which git runs in the course of other work. */
#define COMMAND_KEYS                                                                               \
    "filter\\..+\\.(clean|smudge|process)|diff\\..+\\.textconv|merge\\..+\\.driver|diff\\."        \
    "external|"                                                                                    \
    "core\\.(fsmonitor|pager|editor|askpass|gitproxy)|sequence\\.editor|pager\\..+|"               \
    "interactive\\.difffilter|remote\\..+\\.(upload|receive)pack|submodule\\..+\\.update|"         \
    ".+(command|\\.cmd|\\.helper|\\.program)|(difftool|mergetool|lfs)\\..+\\.path"

enum {
    MAX_CONFIGS = 64,
};

/*
 * Every file under hooks/ counts as a hook: `git hook run` takes any name, and hooks often run
 * their neighbours, such as pre-commit.legacy. Only the samples that `git init` writes are
 * harmless.
 */
const AjControlFile aj_control_files[] = {
    { "hooks/*.sample", AJ_CONTROL_HOOK, AJ_CONTROL_IGNORE, AJ_CONTROL_WITHHOLD, 0 },
    { "hooks/**", AJ_CONTROL_HOOK, AJ_CONTROL_WITHHOLD, AJ_CONTROL_WITHHOLD,
      AJ_PROTECT_IN_MAIN | AJ_PROTECT_IN_SUBMODULE },
    { "config", AJ_CONTROL_SETTINGS, AJ_CONTROL_VET, AJ_CONTROL_VET,
      AJ_PROTECT_IN_MAIN | AJ_PROTECT_IN_SUBMODULE },
    { "config.worktree", AJ_CONTROL_SETTINGS, AJ_CONTROL_VET, AJ_CONTROL_VET,
      AJ_PROTECT_IN_MAIN | AJ_PROTECT_IN_SUBMODULE | AJ_PROTECT_IN_LINKED },
    { "commondir", AJ_CONTROL_POINTER, AJ_CONTROL_VET, AJ_CONTROL_VET,
      AJ_PROTECT_IN_MAIN | AJ_PROTECT_IN_LINKED },
    /* gitdir names a worktree's checkout. Git takes no hooks or settings from there. */
    { "gitdir", AJ_CONTROL_POINTER, AJ_CONTROL_IGNORE, AJ_CONTROL_VET, AJ_PROTECT_IN_LINKED },
    /* Git takes a remote's URL from these if the config has none. */
    { "remotes/**", AJ_CONTROL_POINTER, AJ_CONTROL_WITHHOLD, AJ_CONTROL_WITHHOLD, 0 },
    { "branches/**", AJ_CONTROL_POINTER, AJ_CONTROL_WITHHOLD, AJ_CONTROL_WITHHOLD, 0 },
    { "rebase-merge/**", AJ_CONTROL_REBASE, AJ_CONTROL_DISARM, AJ_CONTROL_WITHHOLD, 0 },
    { "rebase-apply/**", AJ_CONTROL_REBASE, AJ_CONTROL_DISARM, AJ_CONTROL_WITHHOLD, 0 },
    { "sequencer/**", AJ_CONTROL_REBASE, AJ_CONTROL_DISARM, AJ_CONTROL_WITHHOLD, 0 },
    { 0 },
};

/* On a file system that ignores case, git opens HOOKS when it asks for hooks. */
const AjControlFile *aj_control_file_match(const char *path)
{
    g_autofree char *valid = g_utf8_make_valid(path, -1);
    g_autofree char *folded = g_utf8_casefold(valid, -1);

    for (const AjControlFile *file = aj_control_files; file->pattern != NULL; file++)
        if (*folded == *file->pattern && aj_path_matches(folded, file->pattern))
            return file;
    return NULL;
}

char *aj_control_file_path(const AjControlFile *file, const char *git_directory)
{
    return g_strdup_printf("%s/%.*s", git_directory, (int)strcspn(file->pattern, "/"),
                           file->pattern);
}

gboolean aj_control_key_is_include(const char *key)
{
    return strcmp(key, "include.path") == 0 ||
           (g_str_has_prefix(key, "includeif.") && g_str_has_suffix(key, ".path"));
}

typedef struct {
    const char *checkout;
    GPtrArray *paths;
    guint configs_read;
} Search;

static void add_if_inside(GPtrArray *paths, const char *checkout, const char *path)
{
    const char *name = path == NULL ? NULL : aj_path_beneath(path, checkout);

    if (name != NULL && *name != '\0')
        g_ptr_array_add(paths, g_strdup(path));
}

/* Adds the path that a setting names, and its real path. Returns the path that git would open. */
static char *add_named(const Search *search, const char *base, const char *value)
{
    gboolean is_in_home = g_str_has_prefix(value, "~/");
    char *spelled = g_build_filename(is_in_home      ? g_get_home_dir()
                                     : *value == '/' ? "/"
                                                     : base,
                                     value + is_in_home, NULL);
    g_autofree char *path = g_canonicalize_filename(spelled, NULL);
    g_autofree char *real = aj_git_resolve("/", spelled);

    add_if_inside(search->paths, search->checkout, path);
    add_if_inside(search->paths, search->checkout, g_strcmp0(real, path) != 0 ? real : NULL);
    return spelled;
}

/* A word counts if it is a file of the checkout, or is spelled like a script that could be made. */
static void add_script(const Search *search, const char *word)
{
    /* As in "$(git rev-parse --show-toplevel)/script" and "$PWD/script". */
    const char *slash = strchr("/$", *word) != NULL ? strchr(word, '/') : NULL;
    const char *spellings[] = { word, slash != NULL ? slash + 1 : NULL, NULL };

    for (const char **name = spellings; *name != NULL && **name != '\0'; name++) {
        g_autofree char *path = g_str_has_prefix(*name, "~/")
                                    ? g_build_filename(g_get_home_dir(), *name + 1, NULL)
                                    : g_canonicalize_filename(*name, search->checkout);
        struct stat status;

        if (stat(path, &status) == 0
                ? S_ISREG(status.st_mode)
                : name == spellings &&
                      (g_str_has_prefix(word, "./") ||
                       (strchr(word, '.') != NULL &&
                        g_strv_contains((const char *const[]){ ".sh", ".bash", ".py", ".js", ".mjs",
                                                               ".pl", ".rb", NULL },
                                        strrchr(word, '.')))))
            g_free(add_named(search, search->checkout, *name));
    }
}

/* The text is split twice, since a quoted name may have spaces, or be a command itself. */
static void add_scripts(const Search *search, const char *command)
{
    static const char *const separators[] = { "'\"\\\n", " \t\n'\"\\;&|()<>`=!" };

    for (gsize i = 0; i < G_N_ELEMENTS(separators); i++) {
        g_auto(GStrv) words = g_strsplit_set(command, separators[i], -1);

        for (char **word = words; *word != NULL; word++)
            if (**word != '\0' && strchr(*word, '\t') == NULL)
                add_script(search, *word);
    }
}

/* Most configs name no file of the checkout, and then no parser has to start. */
static GHashTable *parse_if_needed(const Search *search, const char *path)
{
    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, path, AJ_GIT_CONFIG_MAX_BYTES);
    g_autoptr(GPtrArray) scripts = g_ptr_array_new_with_free_func(g_free);

    if (text == NULL)
        return NULL;
    add_scripts(&(Search){ search->checkout, scripts, 0 }, text->str);

    g_autofree char *lower = g_ascii_strdown(text->str, -1);
    return scripts->len > 0 || strstr(lower, "include") != NULL ||
                   strstr(lower, "hookspath") != NULL
               ? aj_git_config_parse(text)
               : NULL;
}

/* Reads every value and every conditional include, since a change of branch can activate any. */
static void read_config(Search *search, const char *path)
{
    g_autofree char *real = search->configs_read++ < MAX_CONFIGS ? aj_git_resolve("/", path) : NULL;
    g_autoptr(GHashTable) config = real == NULL ? NULL : parse_if_needed(search, real);
    g_autofree char *directory = g_path_get_dirname(path);
    GHashTableIter each;
    gpointer key;
    gpointer values;

    if (config == NULL)
        return;
    g_hash_table_iter_init(&each, config);
    while (g_hash_table_iter_next(&each, &key, &values)) {
        gboolean is_include = aj_control_key_is_include(key);

        for (char **value = values; *value != NULL && aj_text_matches(COMMAND_KEYS, key); value++)
            add_scripts(search, *value);
        if (!is_include && strcmp(key, "core.hookspath") != 0)
            continue;
        for (char **value = values; *value != NULL; value++) {
            g_autofree char *named =
                add_named(search, is_include ? directory : search->checkout, *value);

            if (is_include)
                read_config(search, named);
        }
    }
}

static void add_targets_of_hooks(GPtrArray *paths, const char *checkout, const char *common)
{
    g_autofree char *hooks = g_build_filename(common, "hooks", NULL);
    aj_autofd int directory = open(hooks, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GPtrArray) names = directory < 0 ? NULL : aj_tree_list(directory);
    g_autofree char *linked = aj_git_resolve(common, "hooks");

    if (names == NULL)
        aj_lookup_error_note(hooks);
    if (linked != NULL && aj_path_beneath(linked, common) == NULL)
        add_if_inside(paths, checkout, linked);
    for (guint i = 0; names != NULL && i < names->len; i++) {
        const char *name = names->pdata[i];
        g_autofree char *hook = g_build_filename("hooks", name, NULL);
        g_autofree char *target = aj_control_file_match(hook)->direct == AJ_CONTROL_IGNORE
                                      ? NULL
                                      : aj_git_resolve(hooks, name);

        if (target != NULL && aj_path_beneath(target, common) == NULL)
            add_if_inside(paths, checkout, target);
    }
}

void aj_control_files_find(const AjRepository *repository, const char *checkout, GPtrArray *paths)
{
    const char *const configs[][2] = {
        { repository->common_directory, "config" },
        { repository->git_directory, "config.worktree" },
        { g_get_home_dir(), ".gitconfig" },
        { g_get_user_config_dir(), "git/config" },
    };

    if (repository->common_directory == NULL)
        return;
    for (gsize i = 0; i < G_N_ELEMENTS(configs); i++) {
        g_autofree char *path = g_build_filename(configs[i][0], configs[i][1], NULL);

        read_config(&(Search){ checkout, paths, 0 }, path);
    }
    add_targets_of_hooks(paths, checkout, repository->common_directory);
}

#include "plan/secret_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/lookup_error.h"
#include "common/path.h"
#include "common/tree.h"
#include "git/index.h"
#include "policy/expand.h"
#include "policy/secret_names.h"

enum {
    MAX_MATCHES = 10000,
    MAX_PEM_BYTES = 4 << 20,
    MAX_SCANNED_BYTES = 1 << 18,
    MIN_KEY_LENGTH = 24, /* after its prefix */
    MAX_KEYS = 100,
};

struct AjNameRules {
    GHashTable *roots; /* the set of directories in which the rules hold */
    GPtrArray *rules;
    GPtrArray *patterns; /* the GPatternSpec of each rule */
    GPtrArray *skipped;  /* GPatternSpec */
};

typedef struct {
    const AjNameRules *rules;
    GHashTable *tops;
    GArray *found;
    GPtrArray *repositories;
    GHashTable *linked; /* inode number → rule, for the matches that have other hard links */
    gboolean seeks_links;
} Walk;

/* Returns the NAME of a rule for PROJECT, "**" and NAME, or NULL. */
static const char *find_name(const AjRule *rule, const AjPolicy *policy)
{
    if (rule->verdict != AJ_VERDICT_REDACT &&
        (rule->verdict != AJ_VERDICT_HIDE || !aj_rule_is_built_in(rule)))
        return NULL;

    g_autofree char *project = aj_glob_escape(policy->context->project);
    const char *rest = aj_path_beneath(rule->subject, project);

    return rest != NULL && g_str_has_prefix(rest, "**/") && strpbrk(rest + 3, "/[\\") == NULL
               ? rest + 3
               : NULL;
}

gboolean aj_rule_is_by_name(const AjRule *rule, const AjPolicy *policy)
{
    return find_name(rule, policy) != NULL;
}

AjNameRules *aj_name_rules_new(const AjPolicy *policy)
{
    const GPtrArray *all = policy->rules[AJ_SECTION_FILESYSTEM];
    g_auto(GStrv) skipped = aj_setting_split(aj_policy_setting(policy, AJ_SETTING_SECRETS_SKIP));
    g_autoptr(AjNameRules) rules = g_new(AjNameRules, 1);

    *rules = (AjNameRules){ g_hash_table_new(g_str_hash, g_str_equal), g_ptr_array_new(),
                            g_ptr_array_new_with_free_func((GDestroyNotify)g_pattern_spec_free),
                            g_ptr_array_new_with_free_func((GDestroyNotify)g_pattern_spec_free) };
    aj_name_rules_extend(rules, policy->context->project);
    for (guint i = 0; i < all->len; i++) {
        const char *name = find_name(all->pdata[i], policy);

        if (name == NULL)
            continue;
        g_ptr_array_add(rules->rules, all->pdata[i]);
        g_ptr_array_add(rules->patterns, g_pattern_spec_new(name));
    }
    g_ptr_array_add(rules->skipped, g_pattern_spec_new(".git"));
    for (char **name = skipped; *name != NULL; name++)
        g_ptr_array_add(rules->skipped, g_pattern_spec_new(*name));
    return rules->rules->len > 0 ? g_steal_pointer(&rules) : NULL;
}

void aj_name_rules_extend(AjNameRules *rules, const char *directory)
{
    g_hash_table_add(rules->roots, (gpointer)directory);
}

void aj_name_rules_free(AjNameRules *rules)
{
    g_hash_table_unref(rules->roots);
    g_ptr_array_unref(rules->rules);
    g_ptr_array_unref(rules->patterns);
    g_ptr_array_unref(rules->skipped);
    g_free(rules);
}

/* GLib's patterns take UTF-8, and a file's name is any bytes. */
static char *make_valid(const char *name)
{
    return g_utf8_validate(name, -1, NULL) ? NULL : g_utf8_make_valid(name, -1);
}

gboolean aj_name_rules_skip(const AjNameRules *rules, const char *name)
{
    g_autofree char *valid = make_valid(name);

    for (guint i = 0; i < rules->skipped->len; i++)
        if (g_pattern_spec_match_string(rules->skipped->pdata[i], valid != NULL ? valid : name))
            return TRUE;
    return FALSE;
}

const AjRule *aj_name_rules_match_name(const AjNameRules *rules, const char *name)
{
    g_autofree char *valid = make_valid(name);
    const char *text = valid != NULL ? valid : name;
    gsize length = strlen(text);
    const AjRule *best = NULL;

    for (guint i = 0; i < rules->rules->len; i++)
        if (g_pattern_spec_match(rules->patterns->pdata[i], length, text, NULL) &&
            aj_rule_beats(rules->rules->pdata[i], 0, best, 0))
            best = rules->rules->pdata[i];
    return best == NULL || aj_name_rules_skip(rules, name) ? NULL : best;
}

gboolean aj_name_rules_hold_in(const AjNameRules *rules, const char *directory)
{
    const char *root = aj_path_lookup_deepest(rules->roots, directory);

    if (root == NULL)
        return FALSE;

    g_auto(GStrv) parts = g_strsplit(aj_path_beneath(directory, root), "/", -1);
    for (char **part = parts; *part != NULL; part++)
        if (aj_name_rules_skip(rules, *part))
            return FALSE;
    return TRUE;
}

const AjRule *aj_name_rules_match(const AjNameRules *rules, const char *directory, const char *name)
{
    const AjRule *rule = aj_name_rules_match_name(rules, name);

    return rule != NULL && aj_name_rules_hold_in(rules, directory) ? rule : NULL;
}

static void add(Walk *walk, const char *path, const AjRule *rule, gboolean is_closed)
{
    g_array_append_vals(walk->found, &(AjSecretFile){ g_strdup(path), rule, is_closed }, 1);
}

static void note_file(Walk *walk, const GString *path, const struct dirent *entry)
{
    const AjRule *rule = aj_name_rules_match_name(walk->rules, entry->d_name);

    if (walk->seeks_links)
        rule =
            rule != NULL ? NULL : g_hash_table_lookup(walk->linked, GSIZE_TO_POINTER(entry->d_ino));
    if (rule == NULL)
        return;
    add(walk, path->str, rule, FALSE);

    struct stat status = aj_tree_look(path->str);
    if (S_ISREG(status.st_mode) && status.st_nlink > 1)
        g_hash_table_insert(walk->linked, GSIZE_TO_POINTER(entry->d_ino), (gpointer)rule);
}

static gboolean has_own_walk(const Walk *walk, const char *directory)
{
    return g_hash_table_contains(walk->tops, directory) ||
           g_hash_table_contains(walk->rules->roots, directory);
}

/* Only names decide what is skipped. A jail could put a marker such as CACHEDIR.TAG anywhere. */
static void walk_directory(Walk *walk, GString *path, GPtrArray *pending)
{
    gsize length = path->len;
    /* The dot makes it fail too if the directory can be listed but not entered. */
    DIR *listing = opendir(g_string_append(path, "/.")->str);

    g_string_truncate(path, length);
    if (listing == NULL) {
        gboolean is_closed = errno == EACCES;

        aj_lookup_error_note(path->str);
        if (is_closed && !walk->seeks_links && aj_tree_look(path->str).st_uid == getuid())
            add(walk, path->str, walk->rules->rules->pdata[0], TRUE);
        return;
    }
    for (const struct dirent *entry; errno = 0, (entry = readdir(listing)) != NULL;) {
        const char *name = entry->d_name;

        g_string_append(g_string_append_c(g_string_truncate(path, length), '/'), name);
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || path->len >= PATH_MAX)
            continue;
        if (entry->d_type == DT_UNKNOWN ? !S_ISDIR(aj_tree_look(path->str).st_mode)
                                        : entry->d_type != DT_DIR)
            note_file(walk, path, entry);
        else if (!aj_name_rules_skip(walk->rules, name) && !has_own_walk(walk, path->str))
            g_ptr_array_add(pending, g_strdup(path->str));
        else if (strcmp(name, ".git") == 0 && !walk->seeks_links)
            g_ptr_array_add(walk->repositories, g_strdup(path->str));
    }
    if (errno != 0)
        aj_lookup_error_note(g_string_truncate(path, length)->str);
    closedir(listing);
}

static void walk_tops(Walk *walk)
{
    g_autoptr(GPtrArray) pending = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) path = g_string_new(NULL);
    GHashTableIter each;

    g_hash_table_iter_init(&each, walk->tops);
    for (gpointer top; g_hash_table_iter_next(&each, &top, NULL);)
        if (aj_name_rules_hold_in(walk->rules, top))
            g_ptr_array_add(pending, g_strdup(top));
    while (pending->len > 0 && walk->found->len <= MAX_MATCHES) {
        g_autofree char *next = g_ptr_array_steal_index(pending, pending->len - 1);

        walk_directory(walk, g_string_assign(path, next), pending);
    }
}

static void secret_file_clear(gpointer file)
{
    g_free(((AjSecretFile *)file)->path);
}

static int compare_files(gconstpointer a, gconstpointer b)
{
    return strcmp(((const AjSecretFile *)a)->path, ((const AjSecretFile *)b)->path);
}

GArray *aj_name_rules_search(const AjNameRules *rules, GHashTable *tops, GPtrArray *repositories,
                             GError **error)
{
    g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(AjSecretFile));
    g_autoptr(GHashTable) linked = g_hash_table_new(NULL, NULL);
    Walk walk = { rules, tops, found, repositories, linked, FALSE };

    g_array_set_clear_func(found, secret_file_clear);
    walk_tops(&walk);
    walk.seeks_links = g_hash_table_size(linked) > 0;
    if (walk.seeks_links)
        walk_tops(&walk);
    if (found->len > MAX_MATCHES) {
        aj_fail(error,
                "more than 10,000 files are named like secrets, such as %s; add their directory's "
                "name to secrets-skip under [jail]",
                g_array_index(found, AjSecretFile, MAX_MATCHES / 2).path);
        return NULL;
    }
    g_array_sort(found, compare_files);
    return g_steal_pointer(&found);
}

char *aj_find_checkout(const char *path, const char *project)
{
    g_autofree char *above = g_strdup(path);
    const char *limit = aj_path_beneath(path, project) != NULL ? project : "/";

    while (aj_path_pop(above) && aj_path_beneath(above, limit) != NULL)
        if (aj_tree_has(above, ".git"))
            return g_steal_pointer(&above);
    return NULL;
}

static void add_tracked(gpointer checkout, gpointer names, gpointer tracked)
{
    AjRepository repository;

    aj_repository_find(checkout, &repository);
    if (repository.git_directory != NULL) {
        g_auto(GStrv) list = g_strv_builder_end(names);
        g_autoptr(GHashTable) entries =
            aj_index_find(repository.git_directory, (const char *const *)list);

        for (char **name = list; *name != NULL; name++) {
            const AjIndexEntry *entry = g_hash_table_lookup(entries, *name);

            if (entry != NULL)
                g_hash_table_insert(tracked, g_build_filename(checkout, *name, NULL),
                                    g_strdup(entry->id));
        }
    }
    aj_repository_clear(&repository);
}

GHashTable *aj_find_tracked(const GPtrArray *paths, const char *project)
{
    GHashTable *tracked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GHashTable) by_checkout = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                              (GDestroyNotify)g_strv_builder_unref);

    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *checkout = aj_find_checkout(paths->pdata[i], project);

        if (checkout == NULL)
            continue;
        if (!g_hash_table_contains(by_checkout, checkout))
            g_hash_table_insert(by_checkout, g_strdup(checkout), g_strv_builder_new());
        g_strv_builder_add(g_hash_table_lookup(by_checkout, checkout),
                           aj_path_beneath(paths->pdata[i], checkout));
    }
    g_hash_table_foreach(by_checkout, add_tracked, tracked);
    return tracked;
}

/* A jail can add a name to the index before the user puts a key into that file. */
gboolean aj_is_left_to_git(GHashTable *tracked, const char *path, const AjRule *rule)
{
    const char *id = g_hash_table_lookup(tracked, path);

    if (id == NULL || rule->verdict != AJ_VERDICT_REDACT || !aj_holds_issued_key(path, ""))
        return id != NULL;

    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, path, MAX_PEM_BYTES);
    g_autofree char *now =
        text == NULL ? NULL : aj_git_blob_id(text->str, text->len, strlen(id) / 2);
    return g_strcmp0(now, id) == 0;
}

gboolean aj_holds_issued_key(const char *path, const char *known)
{
    static const char alphabet[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.";
    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, path, MAX_SCANNED_BYTES);
    guint count = 0;

    if (text == NULL)
        return errno == EFBIG;
    for (gsize at = 0, length; at < text->len; at += length + 1) {
        char *word = text->str + at;

        length = strspn(word, alphabet);
        word[length] = '\0';

        gsize prefix = aj_secret_prefix_length(word);
        if (prefix > 0 && length >= prefix + MIN_KEY_LENGTH &&
            strpbrk(word + prefix, G_CSET_DIGITS) != NULL &&
            strpbrk(word + prefix, G_CSET_a_2_z G_CSET_A_2_Z) != NULL &&
            (++count > MAX_KEYS || strstr(known, word) == NULL))
            return TRUE;
    }
    return FALSE;
}

gboolean aj_is_public_pem(const char *path)
{
    g_autoptr(GString) text = aj_tree_read(AT_FDCWD, path, MAX_PEM_BYTES);

    return text != NULL && strlen(text->str) == text->len &&
           (strstr(text->str, " CERTIFICATE") != NULL ||
            strstr(text->str, " PARAMETERS-----") != NULL ||
            strstr(text->str, " PUBLIC KEY") != NULL) &&
           strstr(text->str, "PRIVATE KEY") == NULL;
}

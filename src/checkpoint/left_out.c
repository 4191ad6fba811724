#include "checkpoint/left_out.h"

#include <fcntl.h>

#include "checkpoint/listing.h"
#include "checkpoint/store.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "git/ignore.h"
#include "git/repository.h"
#include "git/tracked.h"
#include "protocol/parse_client.h"

#define CACHE_TAG "CACHEDIR.TAG"
#define CACHE_SIGNATURE "Signature: 8a477f597d28d172789f06886806bc55"
#define VENV_TAG "pyvenv.cfg"

enum {
    MAX_RULE_BYTES = 256 << 10,
};

/* A directory above a candidate. Neighbouring candidates share what is known of it. */
typedef struct Level {
    char *path;
    struct Level *parent;   /* NULL at the top of a checkout, where outer rules do not count */
    struct Level *checkout; /* that top */
    GString *rules[2];      /* a checkout's info/exclude, and the .gitignore that overrides it */
    int rule_files;
    AjObjectId all_rules; /* a hash of the rules that apply in it */
    gboolean is_in_doubt; /* something could not be read */
    AjListing covered;    /* what `also_cover` has in it */
    /* These are set only at the top of a checkout. */
    char *git_directory;
    struct stat index;   /* zeros if there is none */
    GHashTable *tracked; /* the directories with tracked files, once the index has been read */
} Level;

/* An answer is stored with the hash of its question, which holds all that it depends on. */
typedef struct {
    AjObjectId question;
    guint8 is_yes;
} Answer;

static void free_level(gpointer data)
{
    Level *level = data;

    for (int i = 0; i < level->rule_files; i++)
        g_string_free(level->rules[i], TRUE);
    g_clear_pointer(&level->tracked, g_hash_table_unref);
    aj_listing_clear(&level->covered);
    g_free(level->git_directory);
    g_free(level->path);
    g_free(level);
}

void aj_left_out_clear(AjLeftOut *rules)
{
    g_clear_pointer(&rules->levels, g_ptr_array_unref);
}

static void add_rules(Level *level, const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    GString *text = aj_tree_read(AT_FDCWD, path, MAX_RULE_BYTES);

    /* Git does not follow a link here either. */
    level->is_in_doubt |= text == NULL && errno != ENOENT && errno != ENOTDIR && errno != ELOOP;
    if (text != NULL)
        level->rules[level->rule_files++] = text;
}

/* Takes `git_directory`, which may be NULL. */
static void start_checkout(Level *level, char *git_directory)
{
    level->checkout = level;
    level->git_directory = git_directory;
    if (git_directory == NULL)
        return;

    g_autofree char *common = aj_repository_common_directory(git_directory);
    g_autofree char *index = g_build_filename(git_directory, "index", NULL);
    add_rules(level, common, "info/exclude");
    level->is_in_doubt |= lstat(index, &level->index) < 0 && errno != ENOENT;
}

static gboolean is_set(const char *text)
{
    return text != NULL && *text != '\0';
}

/* Takes `path`. `above` is NULL for the project's checkout. */
static Level *make_level(const AjLeftOut *rules, Level *above, char *path)
{
    const AjTakeRequest *request = rules->request;
    Level *level = g_new0(Level, 1);
    AjEntry covered = { 0 };

    level->path = path;
    if (above == NULL && is_set(request->about.git_directory)) {
        start_checkout(level, g_strdup(request->about.git_directory));
    } else if (above == NULL || aj_tree_has(path, ".git")) {
        start_checkout(level, aj_repository_follow(path));
    } else {
        level->parent = above;
        level->checkout = above->checkout;
    }
    add_rules(level, path, ".gitignore");

    g_autoptr(GString) all = g_string_new(path);
    if (level->parent != NULL)
        g_string_append_len(all, (const char *)&above->all_rules, sizeof above->all_rules);
    for (int i = 0; i < level->rule_files; i++) {
        g_string_append_printf(all, "/%zu/", level->rules[i]->len);
        g_string_append_len(all, level->rules[i]->str, (gssize)level->rules[i]->len);
    }
    aj_object_hash(AJ_OBJECT_ANSWER, all->str, all->len, &level->all_rules);

    if (above != NULL && above->is_in_doubt)
        level->is_in_doubt = TRUE;
    else if (above != NULL)
        covered = *aj_listing_find(&above->covered, strrchr(path, '/') + 1);
    else if (request->also_cover != NULL)
        level->is_in_doubt |=
            !aj_checkpoint_find_entry(rules->store, request->also_cover, path, &covered, NULL);
    level->is_in_doubt |= !aj_listing_read(rules->store->pack, &covered, &level->covered, NULL);
    return level;
}

/* Returns the directory that holds `path`, or NULL if the path must be saved whatever git says. */
static Level *find_level(AjLeftOut *rules, const char *path)
{
    const AjCheckpoint *about = &rules->request->about;

    if (about->kind == AJ_CHECKPOINT_WATCHED || !is_set(aj_path_beneath(path, about->project)) ||
        aj_is_under_dot_git(path) ||
        (is_set(about->common_directory) && aj_path_beneath(path, about->common_directory) != NULL))
        return NULL;
    if (rules->levels == NULL) {
        char *top = aj_repository_find_checkout(
            about->project, about->git_directory != NULL ? about->git_directory : "");

        rules->levels = g_ptr_array_new_with_free_func(free_level);
        g_ptr_array_add(rules->levels, make_level(rules, NULL, top));
    }

    GPtrArray *levels = rules->levels;
    for (;;) {
        Level *level = levels->pdata[levels->len - 1];
        const char *rest = aj_path_beneath(path, level->path);

        if (!is_set(rest)) {
            g_ptr_array_remove_index(levels, levels->len - 1);
        } else if (strchr(rest, '/') != NULL) {
            g_ptr_array_add(levels,
                            make_level(rules, level, g_strndup(path, strchr(rest, '/') - path)));
        } else {
            const AjEntry *covered =
                level->is_in_doubt ? NULL : aj_listing_find(&level->covered, rest);

            return covered == NULL || (covered->mode != 0 && covered->unsaved == AJ_SAVED) ? NULL
                                                                                           : level;
        }
    }
}

/*
 * Fills in `answer` for the question about `path` that `facts` decide. Returns FALSE if the helper
 * must be asked, which most starts never need.
 */
static gboolean recall(const AjLeftOut *rules, const char *path, const void *facts, gsize length,
                       Answer *answer)
{
    g_autoptr(GString) question = g_string_new_len(path, (gssize)strlen(path) + 1);
    AjObjectId id;

    g_string_append_len(question, facts, (gssize)length);
    aj_object_hash(AJ_OBJECT_ANSWER, question->str, question->len, &answer->question);
    for (int is_yes = 1; is_yes >= 0; is_yes--) {
        answer->is_yes = is_yes;
        aj_object_hash(AJ_OBJECT_ANSWER, answer, sizeof *answer, &id);
        if (aj_pack_has(rules->store->pack, &id, answer, sizeof *answer))
            return TRUE;
    }
    aj_parse_check(NULL);
    return rules->helper_has_failed;
}

/* Returns the answer, or FALSE if the helper has failed since recall(). */
static gboolean remember(AjLeftOut *rules, const Answer *answer)
{
    rules->helper_has_failed = !aj_parse_check(NULL);
    if (rules->helper_has_failed)
        return FALSE;
    aj_pack_add(rules->store->pack, AJ_OBJECT_ANSWER, answer, sizeof *answer, &(AjObjectId){ 0 });
    return answer->is_yes;
}

/* Judges those of the path's prefixes that have no verdict yet. The rules apply from `start`. */
static void judge(const GString *rules, const char *path, gsize start, guint8 *verdict_by_length)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

    for (gsize end = start + 1; path[end - 1] != '\0'; end++)
        if ((path[end] == '\0' || path[end - 1] == '/') &&
            verdict_by_length[end] == AJ_IGNORE_UNSAID)
            g_ptr_array_add(paths, g_strndup(path + start, end - start));

    g_autofree guint8 *verdicts = aj_ignore_judge_all(rules, paths);
    for (guint i = 0; i < paths->len; i++)
        verdict_by_length[start + strlen(paths->pdata[i])] = verdicts[i];
}

/* `path` ends with a slash for a directory. It is ignored too if a directory above it is. */
static gboolean is_ignored(AjLeftOut *rules, const Level *level, const char *path)
{
    gsize length = strlen(path);
    Answer answer;

    if (recall(rules, path, &level->all_rules, sizeof level->all_rules, &answer))
        return answer.is_yes;

    /* Each of the path's prefixes gets the verdict of the deepest rules that have one. */
    g_autofree guint8 *verdict_by_length = g_new0(guint8, length + 1);
    for (; level != NULL; level = level->parent)
        for (int i = level->rule_files; i-- > 0;)
            judge(level->rules[i], path, aj_path_beneath(path, level->path) - path,
                  verdict_by_length);
    answer.is_yes = memchr(verdict_by_length, AJ_IGNORE_YES, length + 1) != NULL;
    return remember(rules, &answer);
}

static gboolean is_untracked(AjLeftOut *rules, Level *checkout, const char *path, gboolean is_file)
{
    const char *relative = aj_path_beneath(path, checkout->path);
    const gint64 facts[] = { (gint64)checkout->index.st_ino, checkout->index.st_size,
                             aj_nanoseconds(&checkout->index.st_ctim) };
    Answer answer;

    if (checkout->index.st_mode == 0)
        return TRUE;
    if (recall(rules, path, facts, sizeof facts, &answer))
        return answer.is_yes;
    if (checkout->tracked == NULL || is_file) {
        g_clear_pointer(&checkout->tracked, g_hash_table_unref);
        checkout->tracked = aj_tracked_directories(checkout->git_directory, relative);
    }
    rules->helper_has_failed = checkout->tracked == NULL;
    if (rules->helper_has_failed)
        return FALSE;
    answer.is_yes = !g_hash_table_contains(checkout->tracked, relative);
    return remember(rules, &answer);
}

gboolean aj_is_rebuilt_tag(const char *name)
{
    return strcmp(name, CACHE_TAG) == 0 || strcmp(name, VENV_TAG) == 0;
}

static gboolean has_tag(int directory)
{
    char start[sizeof CACHE_SIGNATURE - 1];
    struct stat status;

    if (fstatat(directory, VENV_TAG, &status, AT_SYMLINK_NOFOLLOW) == 0)
        return TRUE;
    if (fstatat(directory, CACHE_TAG, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
        return FALSE;

    aj_autofd int fd = aj_tree_open_file(directory, CACHE_TAG);
    return fd >= 0 && aj_fd_read_at(fd, start, sizeof start, 0) &&
           memcmp(start, CACHE_SIGNATURE, sizeof start) == 0;
}

/* Many caches have a .gitignore of their own, which ignores any name. */
static gboolean ignores_itself(AjLeftOut *rules, const char *path)
{
    g_autofree char *any = g_strconcat(path, "/any name", NULL);
    const Level *level = find_level(rules, any);

    return level != NULL && is_ignored(rules, level, any);
}

gboolean aj_leaves_out_directory(AjLeftOut *rules, const char *path, int fd, gboolean may_have_tag)
{
    const char *const *names = rules->request->rebuilt_names;
    const char *name = strrchr(path, '/') + 1;
    gboolean is_tagged = may_have_tag && has_tag(fd);
    gboolean is_candidate = is_tagged || (names != NULL && g_strv_contains(names, name));
    Level *level = is_candidate ? find_level(rules, path) : NULL;
    struct stat status;

    /* No tool rebuilds a repository. */
    if (level == NULL || fstatat(fd, ".git", &status, AT_SYMLINK_NOFOLLOW) == 0)
        return FALSE;
    /* Without a repository there are seldom ignore rules, but these are surely rebuilt. */
    if (level->checkout->git_directory == NULL && (is_tagged || strcmp(name, "node_modules") == 0))
        return TRUE;

    g_autofree char *with_slash = g_strconcat(path, "/", NULL);
    return (is_ignored(rules, level, with_slash) || (is_tagged && ignores_itself(rules, path))) &&
           is_untracked(rules, level->checkout, path, FALSE);
}

gboolean aj_leaves_out_large_file(AjLeftOut *rules, const char *path)
{
    Level *level = find_level(rules, path);

    return level != NULL && is_ignored(rules, level, path) &&
           is_untracked(rules, level->checkout, path, TRUE);
}

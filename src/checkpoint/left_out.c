#include "checkpoint/left_out.h"

#include <fcntl.h>
#include <stdint.h>

#include "checkpoint/store.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "git/ignore.h"
#include "git/index.h"
#include "protocol/parse_client.h"

#define CACHE_TAG "CACHEDIR.TAG"
#define CACHE_SIGNATURE "Signature: 8a477f597d28d172789f06886806bc55"
#define VENV_TAG "pyvenv.cfg"

enum {
    MAX_RULE_BYTES = 256 << 10,
};

/* A path that may be left out, and the checkout that it lies in. */
typedef struct {
    const char *path;
    gboolean is_directory;
    gboolean has_tag;
    char *checkout;
    char *git_directory; /* or NULL */
} Candidate;

static void clear_candidate(Candidate *candidate)
{
    g_free(candidate->checkout);
    g_free(candidate->git_directory);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Candidate, clear_candidate)

void aj_left_out_clear(AjLeftOut *rules)
{
    g_clear_pointer(&rules->indexed, g_free);
    g_clear_pointer(&rules->tracked, g_ptr_array_unref);
}

/* An answer is stored with the hash of its question, which holds all that it depends on. */
typedef struct {
    AjObjectId question;
    guint8 is_yes;
} Answer;

/* Fills in `answer`, and returns whether it was stored. Most starts therefore need no helper. */
static gboolean recall(const AjLeftOut *rules, const GString *question, Answer *answer)
{
    AjObjectId id;

    aj_object_hash(AJ_OBJECT_ANSWER, question->str, question->len, &answer->question);
    for (answer->is_yes = 0; answer->is_yes <= 1; answer->is_yes++) {
        aj_object_hash(AJ_OBJECT_ANSWER, answer, sizeof *answer, &id);
        if (aj_pack_has(rules->store->pack, &id, answer, sizeof *answer))
            return TRUE;
    }
    aj_parse_check(NULL);
    return FALSE;
}

/* Returns FALSE if the helper has failed since recall(). */
static gboolean remember(const AjLeftOut *rules, const Answer *answer)
{
    AjPack *pack = rules->store->pack;
    AjObjectId id;

    if (!aj_parse_check(NULL))
        return FALSE;
    aj_pack_add(pack, AJ_OBJECT_ANSWER, answer, sizeof *answer, &id);
    return TRUE;
}

/* A file of ignore rules, which are relative to the first `base` bytes of the candidate's path. */
typedef struct {
    GString *text;
    gsize base;
} RuleFile;

static void clear_rule_file(gpointer file)
{
    g_string_free(((RuleFile *)file)->text, TRUE);
}

/* Returns FALSE if the file exists and cannot be read, since it might make an exception. */
static gboolean add_rule_file(GArray *files, const char *directory, const char *name, gsize base)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    RuleFile file = { aj_tree_read(AT_FDCWD, path, MAX_RULE_BYTES), base };

    if (file.text == NULL)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    g_array_append_val(files, file);
    return TRUE;
}

/* Whether the rules ignore `path` or a directory above it. Later files override earlier ones. */
static gboolean judge(const GArray *files, const char *path)
{
    gsize length = strlen(path);
    g_autofree guint8 *verdict_by_end = g_new0(guint8, length + 1);

    for (guint i = 0; i < files->len; i++) {
        const RuleFile *file = &g_array_index(files, RuleFile, i);
        g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

        for (gsize end = file->base + 1; end <= length; end++)
            if (end == length || path[end - 1] == '/')
                g_ptr_array_add(paths, g_strndup(path + file->base, end - file->base));

        g_autofree guint8 *verdicts = aj_ignore_judge_all(file->text, paths);
        for (guint j = 0; j < paths->len; j++)
            if (verdicts[j] != AJ_IGNORE_UNSAID)
                verdict_by_end[file->base + strlen(paths->pdata[j])] = verdicts[j];
    }
    return memchr(verdict_by_end, AJ_IGNORE_YES, length + 1) != NULL;
}

static gboolean is_ignored(const AjLeftOut *rules, const Candidate *candidate)
{
    /* Many caches have a .gitignore of their own, which ignores any name, such as this one. */
    const char *rest = candidate->has_tag ? "/any name" : candidate->is_directory ? "/" : "";
    g_autofree char *path = g_strconcat(candidate->path, rest, NULL);
    g_autofree char *common = candidate->git_directory == NULL
                                  ? NULL
                                  : aj_repository_common_directory(candidate->git_directory);
    g_autoptr(GArray) files = g_array_new(FALSE, FALSE, sizeof(RuleFile));
    g_autoptr(GString) question = g_string_new(path);
    gsize top = strlen(candidate->checkout);
    Answer answer;

    g_array_set_clear_func(files, clear_rule_file);
    if (common != NULL && !add_rule_file(files, common, "info/exclude", top + 1))
        return FALSE;
    for (gsize end = top; path[end] != '\0'; end++) {
        g_autofree char *directory = path[end] == '/' ? g_strndup(path, end) : NULL;

        if (directory != NULL && path[end + 1] != '\0' &&
            !add_rule_file(files, directory, ".gitignore", end + 1))
            return FALSE;
    }

    for (guint i = 0; i < files->len; i++) {
        const RuleFile *file = &g_array_index(files, RuleFile, i);

        g_string_append_printf(question, "%crules %zu %zu ", 0, file->base, file->text->len);
        g_string_append_len(question, file->text->str, (gssize)file->text->len);
    }
    if (files->len == 0 || recall(rules, question, &answer))
        return files->len > 0 && answer.is_yes;
    answer.is_yes = judge(files, path);
    return remember(rules, &answer) && answer.is_yes;
}

/* Returns the names in the index, and in the shared parts of a split index, or NULL. */
static GPtrArray *read_tracked(int directory, const char *git_directory)
{
    g_autoptr(GPtrArray) files = aj_tree_list(directory);
    g_autoptr(GPtrArray) tracked = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);

    for (guint i = 0; files != NULL && i < files->len; i++) {
        const char *file = files->pdata[i];

        if (strcmp(file, "index") != 0 && !g_str_has_prefix(file, "sharedindex."))
            continue;

        GStrv names = aj_index_read_names(aj_tree_open_file(directory, file),
                                          aj_repository_hash_length(git_directory));
        if (names == NULL)
            return NULL;
        g_ptr_array_add(tracked, names);
    }
    return files == NULL ? NULL : g_steal_pointer(&tracked);
}

static gboolean is_untracked(AjLeftOut *rules, const Candidate *candidate)
{
    const char *relative = aj_path_beneath(candidate->path, candidate->checkout);
    struct stat status;
    Answer answer;

    if (candidate->git_directory == NULL)
        return TRUE;

    aj_autofd int directory = aj_tree_open(AT_FDCWD, candidate->git_directory, O_PATH);
    if (directory < 0 || fstatat(directory, "index", &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;

    g_autoptr(GString) question = g_string_new(candidate->path);
    g_string_append_printf(question, "%cindex %ju %jd %jd", 0, (uintmax_t)status.st_ino,
                           (intmax_t)status.st_size, (intmax_t)aj_nanoseconds(&status.st_ctim));
    if (recall(rules, question, &answer))
        return answer.is_yes;

    if (g_strcmp0(rules->indexed, candidate->git_directory) != 0) {
        aj_left_out_clear(rules);
        rules->indexed = g_strdup(candidate->git_directory);
        rules->tracked = read_tracked(directory, candidate->git_directory);
    }
    if (rules->tracked == NULL)
        return FALSE;
    answer.is_yes = TRUE;
    for (guint i = 0; i < rules->tracked->len; i++)
        for (char **name = rules->tracked->pdata[i]; *name != NULL; name++)
            answer.is_yes &= aj_path_beneath(*name, relative) == NULL;
    return remember(rules, &answer) && answer.is_yes;
}

static gboolean lies_in(const char *path, const char *directory)
{
    return directory != NULL && *directory != '\0' && aj_path_beneath(path, directory) != NULL;
}

/* Finds the candidate's checkout. Returns FALSE for a place where nothing is left out. */
static gboolean locate(const AjLeftOut *rules, Candidate *candidate)
{
    const AjCheckpoint *about = &rules->request->about;
    const char *path = candidate->path;

    if (about->kind == AJ_CHECKPOINT_WATCHED || !lies_in(path, about->project) ||
        strcmp(path, about->project) == 0 || aj_is_under_dot_git(path) ||
        lies_in(path, about->common_directory) || aj_tree_has(path, ".git"))
        return FALSE;

    candidate->checkout = g_strdup(path);
    while (aj_path_pop(candidate->checkout) && strcmp(candidate->checkout, about->project) != 0)
        if (aj_tree_has(candidate->checkout, ".git"))
            return (candidate->git_directory = aj_repository_follow(candidate->checkout)) != NULL;
    candidate->git_directory = about->git_directory != NULL && *about->git_directory != '\0'
                                   ? g_strdup(about->git_directory)
                                   : aj_repository_follow(about->project);
    return TRUE;
}

static gboolean must_cover(const AjLeftOut *rules, const char *path)
{
    const AjCheckpoint *earlier = rules->request->also_cover;
    AjEntry entry;

    return earlier != NULL &&
           (!aj_checkpoint_find_entry(rules->store, earlier, path, &entry, NULL) ||
            (entry.mode != 0 && entry.unsaved == AJ_SAVED));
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

gboolean aj_leaves_out_directory(AjLeftOut *rules, const char *path, int fd, gboolean may_have_tag)
{
    const char *const *names = rules->request->rebuilt_names;
    const char *name = strrchr(path, '/') + 1;
    g_auto(Candidate) candidate = { path, TRUE, may_have_tag && has_tag(fd), NULL, NULL };

    if (!(candidate.has_tag || (names != NULL && g_strv_contains(names, name))) ||
        !locate(rules, &candidate))
        return FALSE;

    /* Without a repository there are seldom ignore rules, but these are surely rebuilt. */
    gboolean is_sure =
        candidate.git_directory == NULL && (candidate.has_tag || strcmp(name, "node_modules") == 0);
    return (is_sure || is_ignored(rules, &candidate)) && !must_cover(rules, path) &&
           is_untracked(rules, &candidate);
}

gboolean aj_leaves_out_large_file(AjLeftOut *rules, const char *path)
{
    g_auto(Candidate) candidate = { .path = path };

    return locate(rules, &candidate) && is_ignored(rules, &candidate) && !must_cover(rules, path) &&
           is_untracked(rules, &candidate);
}

/*
 * The jail's copy of a hooks directory. For each file, the notes "host/NAME" and "jail/NAME" hold
 * its state on both sides when it was last copied, which tells who has changed it since.
 */
#include <fcntl.h>
#include <stdint.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "guard/git_copy.h"

#define DIRECTORY "directory"

enum {
    MAX_ENTRIES = 5000,
    MAX_DEPTH = 16,
    MAX_HELD_FILES = 200,
    MAX_HELD_BYTES = 64 << 20,
};

/* Returns "" if nothing is there. No link is followed. */
static char *describe(int directory, const char *name)
{
    aj_autofd int fd = aj_tree_open(directory, name, O_PATH | O_NOFOLLOW);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return g_strdup("");
    if (S_ISDIR(status.st_mode))
        return g_strdup(DIRECTORY);
    return g_strdup_printf("%o %ju %jd %jd %jd", status.st_mode, (uintmax_t)status.st_ino,
                           (intmax_t)status.st_size, (intmax_t)aj_nanoseconds(&status.st_mtim),
                           (intmax_t)aj_nanoseconds(&status.st_ctim));
}

/* One of the two directories, as it is now. */
typedef struct {
    const char *prefix; /* of its notes */
    int fd;
    GHashTable *states; /* a path in it → what describe() returns */
} Side;

static void side_clear(Side *side)
{
    aj_fd_clear(&side->fd);
    g_clear_pointer(&side->states, g_hash_table_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Side, side_clear)

static gboolean scan(Side *side, const char *path, int depth)
{
    aj_autofd int directory = aj_tree_open(side->fd, path, O_PATH | O_DIRECTORY);
    g_autoptr(GPtrArray) names = directory < 0 ? NULL : aj_tree_list(directory);

    if (names == NULL)
        return FALSE;
    errno = E2BIG;
    if (depth > MAX_DEPTH || g_hash_table_size(side->states) + names->len > MAX_ENTRIES)
        return FALSE;
    for (guint i = 0; i < names->len; i++) {
        char *child = g_build_filename(path, names->pdata[i], NULL);
        char *state = describe(directory, names->pdata[i]);

        g_hash_table_insert(side->states, child, state);
        if (strcmp(state, DIRECTORY) == 0 && !scan(side, child, depth + 1))
            return FALSE;
    }
    return TRUE;
}

/* Clear `side` after a failure too. */
static gboolean side_read(Side *side, const char *prefix, const char *path)
{
    side->prefix = prefix;
    side->states = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    side->fd = aj_tree_open(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    return side->fd >= 0 && scan(side, "", 0);
}

static const char *state_of(const Side *side, const char *name)
{
    const char *state = g_hash_table_lookup(side->states, name);

    return state != NULL ? state : "";
}

static gboolean has_changed(const AjGitCopy *copy, const Side *side, const char *name)
{
    g_autofree char *note = g_strconcat(side->prefix, name, NULL);

    return strcmp(aj_git_copy_recall(copy, note), state_of(side, name)) != 0;
}

static void note_state(AjGitCopy *copy, const Side *side, const char *name, const char *state)
{
    g_autofree char *note = g_strconcat(side->prefix, name, NULL);

    aj_git_copy_note(copy, note, state);
}

/* The sorted names that have come, gone or changed on one side. */
static GPtrArray *list_changes(const AjGitCopy *copy, const Side *side)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GList) present = g_hash_table_get_keys(side->states);
    g_autoptr(GList) notes = g_hash_table_get_keys(copy->notes);

    for (const GList *each = present; each != NULL; each = each->next)
        if (has_changed(copy, side, each->data))
            g_ptr_array_add(names, g_strdup(each->data));
    for (const GList *each = notes; each != NULL; each = each->next) {
        const char *name = (const char *)each->data + strlen(side->prefix);

        if (g_str_has_prefix(each->data, side->prefix) &&
            !g_hash_table_contains(side->states, name) && has_changed(copy, side, name))
            g_ptr_array_add(names, g_strdup(name));
    }
    g_ptr_array_sort(names, aj_text_compare_indirect);
    return names;
}

/* The old time makes a write show even if it comes within the same tick of the clock. */
static gboolean fill_with_time(int fd, gconstpointer source)
{
    struct stat status;

    return fstat(*(const int *)source, &status) == 0 && aj_tree_fill_from_file(fd, source) &&
           futimens(fd, (struct timespec[]){ status.st_atim, status.st_mtim }) == 0;
}

/* Makes the jail's `name` like `path`. What the jail could not read outside is left out. */
static gboolean put(AjGitCopy *copy, const Side *jail, const char *name, int base, const char *path)
{
    aj_autofd int source = aj_tree_open(base, path, O_PATH | O_NOFOLLOW);
    aj_autofd int file = aj_tree_open_file(base, path);
    struct stat status = { 0 };
    char target[PATH_MAX] = "";
    gboolean done = TRUE;

    if (source >= 0 && fstat(source, &status) < 0)
        return FALSE;
    if (file >= 0) {
        done = aj_tree_replace(jail->fd, name, status.st_mode & ACCESSPERMS, fill_with_time, &file);
    } else if (S_ISDIR(status.st_mode)) {
        file = aj_tree_make(jail->fd, name, S_IFDIR);
        done = file >= 0;
    } else {
        aj_tree_unlink(jail->fd, name);
        if (S_ISLNK(status.st_mode))
            done = readlinkat(source, "", target, sizeof target - 1) > 0 &&
                   aj_tree_make_link(jail->fd, name, target);
    }
    if (!done)
        return FALSE;

    g_autofree char *state = describe(jail->fd, name);
    note_state(copy, jail, name, state);
    return TRUE;
}

/* `git init` adds the samples, which git never runs. */
static gboolean is_sample(const char *name)
{
    return g_str_has_suffix(name, ".sample") && strchr(name, '/') == NULL;
}

static gboolean are_all_samples(const GPtrArray *names)
{
    for (guint i = 0; i < names->len; i++)
        if (!is_sample(names->pdata[i]))
            return FALSE;
    return TRUE;
}

/* Copies what the user has changed, unless the jail has changed it too. */
static gboolean bring_in(AjGitCopy *copy, Side *jail)
{
    g_auto(Side) host = { .fd = -1 };

    if (!side_read(&host, "host/", copy->host_path))
        return FALSE;

    g_autoptr(GPtrArray) names = list_changes(copy, &host);
    /* Samples would slow every start. They come only with a hook, which may be a link to one. */
    if (are_all_samples(names))
        return TRUE;
    if (jail->states == NULL && !side_read(jail, "jail/", copy->jail_path))
        return FALSE;
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];

        if (has_changed(copy, jail, name))
            continue;
        if (!put(copy, jail, name, host.fd, name))
            return FALSE;
        note_state(copy, &host, name, state_of(&host, name));
    }
    return TRUE;
}

/* Repeats in the copy either the removals that wait for a yes, or the other changes. */
static gboolean put_held(AjGitCopy *copy, const Side *jail, const AjHeld *held, gboolean removals)
{
    for (guint i = 0; i < held->changes->len; i++) {
        const AjHeldChange *change = held->changes->pdata[i];
        const char *name = aj_path_beneath(change->path, copy->host_path);

        if (name == NULL || *name == '\0' || change->kind != AJ_HELD_HOOK)
            continue;

        /* If the user has changed the hook since, the jail gets the user's. */
        g_autofree char *digest = aj_held_digest(change->path, G_CHECKSUM_SHA256);
        g_autofree char *file = aj_held_file(held, change, AJ_HELD_WANTED);
        if (aj_tree_has("/", file) != removals &&
            strcmp(digest, change->digests[AJ_HELD_BASE]) == 0 &&
            !put(copy, jail, name, AT_FDCWD, file))
            return FALSE;
    }
    return TRUE;
}

static gboolean seed(AjGitCopy *copy, const AjHeld *held, GError **error)
{
    g_auto(Side) jail = { .fd = -1 };
    /* Removals go first, since a file may have taken the place of a directory. */
    gboolean done = side_read(&jail, "jail/", copy->jail_path) && bring_in(copy, &jail) &&
                    put_held(copy, &jail, held, TRUE) && put_held(copy, &jail, held, FALSE);

    return done || aj_fail(error,
                           "cannot copy %s into the jail: %s; to show it read-only, give it a "
                           "'protect' rule of your own",
                           copy->host_path, errno == E2BIG ? "too many files" : g_strerror(errno));
}

static void watch_host(const AjGitCopy *copy, AjDirectoryWatch *watch)
{
    g_auto(Side) host = { .fd = -1 };

    if (!side_read(&host, "host/", copy->host_path))
        return;

    g_autoptr(GList) names = g_list_prepend(g_hash_table_get_keys(host.states), "");
    for (const GList *name = names; name != NULL; name = name->next) {
        aj_autofd int directory = aj_tree_open(host.fd, name->data, O_PATH | O_DIRECTORY);

        if (directory >= 0)
            aj_directory_watch_require_all(watch, directory);
    }
}

static gboolean merge(AjGitCopy *copy)
{
    g_auto(Side) jail = { .fd = -1 };

    bring_in(copy, &jail); /* After a failure, the next change tries again. */
    return TRUE;
}

/* Returns a file's data or a link's target, and takes its size from `room`. */
static GString *read_version(int directory, const char *name, mode_t *mode, gsize *room)
{
    aj_autofd int fd = aj_tree_open(directory, name, O_PATH | O_NOFOLLOW);
    struct stat status = { 0 };
    char target[PATH_MAX] = "";

    if (fd >= 0 && fstat(fd, &status) < 0)
        return NULL;
    *mode = S_ISREG(status.st_mode) || S_ISLNK(status.st_mode) ? status.st_mode : 0;
    if (S_ISLNK(*mode) && readlinkat(fd, "", target, sizeof target - 1) < 0)
        return NULL;

    GString *content = S_ISREG(*mode) ? aj_tree_read(directory, name, *room) : g_string_new(target);
    if (content != NULL)
        *room -= MIN(content->len, *room);
    return content;
}

static gboolean hold(const AjGitCopy *copy, AjGitHolder *holder, const Side *host, const Side *jail,
                     const char *name, gsize *room, GError **error)
{
    g_autofree char *path = g_build_filename(copy->host_path, name, NULL);
    mode_t old_mode = 0;
    mode_t new_mode = 0;
    g_autoptr(GString) old = read_version(host->fd, name, &old_mode, room);
    g_autoptr(GString) new = old == NULL ? NULL : read_version(jail->fd, name, &new_mode, room);

    if (new == NULL)
        return aj_fail_errno(error, "cannot read %s", name);

    AjHeld *held = aj_git_holder_open(holder, error);
    if (held == NULL)
        return FALSE;

    /* The umask may have changed a copy's mode. Git asks only whether it can run the file. */
    if (((old_mode ^ new_mode) & (S_IFMT | S_IXUSR)) != 0 || !g_string_equal(old, new))
        return aj_held_add(held, holder->run, AJ_HELD_HOOK, path, (AjHeldVersion){ old_mode, old },
                           (AjHeldVersion){ new_mode, new },
                           has_changed(copy, host, name) ? "you have changed it too" : NULL, error);

    AjHeldChange *earlier = aj_held_find(held, path);
    if (earlier != NULL && earlier->kind == AJ_HELD_HOOK)
        aj_held_retire(held, earlier);
    return TRUE;
}

static gboolean finish(AjGitCopy *copy, AjGitHolder *holder, GError **error)
{
    g_auto(Side) jail = { .fd = -1 };
    g_auto(Side) host = { .fd = -1 };
    gsize room = MAX_HELD_BYTES;

    if (!side_read(&jail, "jail/", copy->jail_path))
        return errno == E2BIG ? aj_fail(error, "there are too many")
                              : aj_fail_errno(error, "cannot read them");

    g_autoptr(GPtrArray) names = list_changes(copy, &jail);
    if (are_all_samples(names))
        return TRUE;
    if (names->len > MAX_HELD_FILES)
        return aj_fail(error, "there are too many");
    if (!side_read(&host, "host/", copy->host_path) && errno != ENOENT)
        return aj_fail_errno(error, "cannot read yours");
    for (guint i = 0; i < names->len; i++)
        if (!is_sample(names->pdata[i]) &&
            !hold(copy, holder, &host, &jail, names->pdata[i], &room, error))
            return FALSE;
    return TRUE;
}

const AjGitCopyKind aj_hooks_copy = { seed, watch_host, merge, finish };

#include "jail/copy.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/tree.h"
#include "jail/note.h"
#include "jail/old_copies.h"
#include "secrets/start.h"

enum {
    MAX_ENTRIES = 100000,
    MAX_DEPTH = 64,
    MAX_RECORD_BYTES = 64 * 1024 * 1024,
};

/* One line for each file: the original's state when it was copied, a tab, and the copy's path. */
static const char record_name[] = "copied";
static const char synced[] = "synced";      /* in place of a state */
static const char linked[] = "linked";      /* the same, for a link that the layout makes */
static const char redacted[] = "redacted "; /* starts a state that ends in the text's checksum */

typedef struct {
    const AjPlan *plan;
    const AjRunInputs *inputs;
    int private_dir;
    const AjKeptHome *kept; /* NULL for an ephemeral home */
    const AjSeed *seed;     /* the one being copied */
    GHashTable *earlier;    /* stored path → state; what is left at the end is stale */
    GString *record;
    guint entries;
    GStrv note_files;
    GHashTable *covered; /* stored path → the AjMount there; NULL unless a kept home is filled */
} Copier;

static gboolean copy_entry(Copier *copier, const char *source, const char *stored, int depth,
                           GError **error);

static void append_to_record(gpointer stored, gpointer state, gpointer record)
{
    g_autofree char *escaped = g_strescape(stored, NULL);

    g_string_append_printf(record, "%s\t%s\n", (const char *)state, escaped);
}

/* Adds the file to the new record. Returns TRUE if the old record had it in the same state. */
static gboolean keep_on_record(Copier *copier, const char *stored, const char *state)
{
    gboolean unchanged = g_strcmp0(g_hash_table_lookup(copier->earlier, stored), state) == 0;

    append_to_record((gpointer)stored, (gpointer)state, copier->record);
    g_hash_table_remove(copier->earlier, stored);
    return unchanged;
}

static gboolean is_in_state(Copier *copier, const char *stored, const char *state)
{
    aj_autofd int present = aj_tree_open(copier->private_dir, stored, O_PATH | O_NOFOLLOW);

    return keep_on_record(copier, stored, state) && present >= 0;
}

static char *describe_state(const struct stat *status)
{
    return g_strdup_printf("%ju %jd %jd", (uintmax_t)status->st_ino, (intmax_t)status->st_size,
                           (intmax_t)aj_nanoseconds(&status->st_ctim));
}

static gboolean is_current(Copier *copier, const char *stored, const struct stat *status)
{
    g_autofree char *state = describe_state(status);

    return is_in_state(copier, stored, state);
}

static gboolean remove_note(const Copier *copier, const char *stored)
{
    return !g_strv_contains((const char *const *)copier->note_files, stored) ||
           aj_note_remove(copier->private_dir, stored);
}

/* With the real file as its base, the merge replaces each secret that the jail has not changed. */
static gboolean convert_plain_copy(const Copier *copier, const AjGrant *grant, const char *stored,
                                   const char *earlier)
{
    g_autofree char *state = describe_state(&grant->place.status);

    aj_old_copy_remove_backups(copier->kept, stored);
    if (aj_kept_copy_has_base(copier->kept, stored))
        return TRUE;
    if (strcmp(earlier, state) != 0)
        return aj_old_copy_redact(copier->kept, copier->plan, grant, copier->inputs->secrets,
                                  stored);

    aj_autofd int original = aj_tree_open_file(AT_FDCWD, grant->place.real);
    return original >= 0 && aj_kept_copy_set_base(copier->kept, stored, original);
}

static gboolean seed_redacted(Copier *copier, const AjGrant *grant, const char *stored)
{
    const GString *text = aj_run_inputs_redacted(copier->inputs, grant->place.real);
    mode_t mode = grant->place.status.st_mode & ACCESSPERMS;

    if (copier->kept == NULL)
        return text == NULL ||
               aj_tree_replace(copier->private_dir, stored, mode, aj_tree_fill_lazily, text);

    /* On the host's network the text holds the secrets that have a host. */
    gboolean is_clean = !aj_secrets_are_real(copier->plan);
    g_autofree char *earlier = g_strdup(g_hash_table_lookup(copier->earlier, stored));
    gboolean was_clean = earlier == NULL || g_str_has_prefix(earlier, redacted);

    /* While the original cannot be read, the jail keeps a copy that holds no secret. */
    if (text == NULL) {
        if (!was_clean)
            aj_old_copy_remove_backups(copier->kept, stored);
        else if (earlier != NULL)
            keep_on_record(copier, stored, earlier);
        return TRUE;
    }
    if (is_clean && !was_clean && !convert_plain_copy(copier, grant, stored, earlier))
        return FALSE;

    g_autofree char *sum = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text->str, -1);
    g_autofree char *state = g_strconcat(is_clean ? redacted : "", sum, NULL);
    if (is_in_state(copier, stored, state))
        return TRUE;

    aj_autofd int fd = memfd_create("redacted", MFD_CLOEXEC);
    return fd >= 0 && aj_tree_fill_lazily(fd, text) && lseek(fd, 0, SEEK_SET) == 0 &&
           remove_note(copier, stored) &&
           aj_kept_copy_update(copier->kept, stored, fd, mode, earlier != NULL);
}

/* Every regular file that the jail gets a copy of is read here. */
static gboolean seed_file(Copier *copier, const char *source, const char *stored,
                          const struct stat *status, GError **error)
{
    const AjKeptHome *kept = copier->kept;
    const AjGrant *grant = g_hash_table_lookup(copier->plan->files->winners, source);
    mode_t mode = status->st_mode & ACCESSPERMS;

    if (grant != NULL && grant->is_login)
        return TRUE;
    if (grant != NULL && grant->verdict == AJ_VERDICT_REDACT)
        return seed_redacted(copier, grant, stored) ||
               aj_fail_errno(error, "cannot copy %s into the jail", source);

    gboolean was_copied = g_hash_table_contains(copier->earlier, stored);
    gboolean is_unchanged = kept != NULL && is_current(copier, stored, status);

    if (is_unchanged && aj_kept_copy_has_base(kept, stored))
        return TRUE;

    aj_autofd int original = aj_tree_open_file(AT_FDCWD, source);
    gboolean done = original >= 0 && remove_note(copier, stored);

    if (done && kept == NULL)
        done =
            aj_tree_replace(copier->private_dir, stored, mode, aj_tree_fill_from_file, &original);
    else if (done)
        done = is_unchanged ? aj_kept_copy_set_base(kept, stored, original)
                            : aj_kept_copy_update(kept, stored, original, mode, was_copied);
    return done || aj_fail_errno(error, "cannot copy %s into the jail", source);
}

/* Whether the jail has a mount or a link of the layout's there, in place of a copy. */
static gboolean leave_to_layout(Copier *copier, const char *stored)
{
    const AjSeed *seed = copier->seed;
    g_autofree char *path =
        g_build_filename(seed->path, aj_path_beneath(stored, seed->stored), NULL);
    AjMount *mount = g_hash_table_lookup(copier->plan->layout->mounts_by_path, path);

    if (mount == NULL || (mount->kind != AJ_MOUNT_HOST && mount->kind != AJ_MOUNT_LINK))
        return FALSE;
    if (copier->covered != NULL)
        g_hash_table_insert(copier->covered, g_strdup(stored), mount);
    return TRUE;
}

static gboolean copy_directory(Copier *copier, int directory, const char *source,
                               const char *stored, int depth, GError **error)
{
    if (g_strcmp0(g_hash_table_lookup(copier->earlier, stored), linked) == 0) {
        aj_tree_unlink(copier->private_dir, stored);
        g_hash_table_remove(copier->earlier, stored);
    }

    g_autoptr(GPtrArray) names = aj_tree_list(directory);
    aj_autofd int made = aj_tree_open(copier->private_dir, stored, O_RDONLY | O_DIRECTORY);

    if (names == NULL ||
        (made < 0 && (made = aj_tree_make(copier->private_dir, stored, S_IFDIR)) < 0))
        return aj_fail_errno(error, "cannot copy %s into the jail", source);

    for (guint i = 0; i < names->len; i++) {
        g_autofree char *child = g_build_filename(source, names->pdata[i], NULL);
        g_autofree char *stored_child = g_build_filename(stored, names->pdata[i], NULL);

        /* A path with a rule of its own is left to that rule. */
        if (!leave_to_layout(copier, stored_child) &&
            !g_hash_table_contains(copier->plan->files->winners, child) &&
            !copy_entry(copier, child, stored_child, depth + 1, error))
            return FALSE;
    }
    return TRUE;
}

/*
 * A link of the user's own that leads out of the copied tree is followed, for dotfile managers. One
 * that leads above itself stays a link.
 */
static gboolean copy_link(Copier *copier, const char *source, const char *stored,
                          const struct stat *status, int depth, GError **error)
{
    g_autoptr(AjResolver) resolver = aj_resolver_new();
    g_auto(AjResolved) place = { 0 };

    aj_resolve(resolver, source, &place);

    const AjGrant *grant = aj_file_map_lookup(copier->plan->files, place.real);
    if (place.exists && aj_path_beneath(place.real, copier->seed->grant->place.real) == NULL &&
        aj_path_beneath(source, place.real) == NULL &&
        aj_path_beneath(copier->plan->files->home, place.real) == NULL &&
        aj_file_map_untrusted_link(copier->plan->files, &place) == NULL &&
        (grant == NULL || grant->verdict > AJ_VERDICT_PRIVATE ||
         (grant->verdict == AJ_VERDICT_PRIVATE && aj_rule_is_built_in(grant->rule))))
        return copy_entry(copier, place.real, stored, depth + 1, error);

    g_autofree char *target = g_file_read_link(source, NULL);
    if (target != NULL && !is_current(copier, stored, status) &&
        !aj_tree_make_link(copier->private_dir, stored, target))
        return aj_fail_errno(error, "cannot copy %s into the jail", source);
    return TRUE;
}

static gboolean copy_entry(Copier *copier, const char *source, const char *stored, int depth,
                           GError **error)
{
    aj_autofd int fd = aj_tree_open(AT_FDCWD, source, O_PATH | O_NOFOLLOW);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == ENOENT || aj_fail_errno(error, "cannot copy %s into the jail", source);
    if (++copier->entries > MAX_ENTRIES || depth > MAX_DEPTH)
        return aj_fail(error,
                       "copying %s passes the limit of 100,000 files or 64 levels; look for "
                       "a loop of links, or grant it with 'read'",
                       source);

    if (S_ISDIR(status.st_mode))
        return copy_directory(copier, fd, source, stored, depth, error);
    if (S_ISLNK(status.st_mode))
        return copy_link(copier, source, stored, &status, depth, error);
    return !S_ISREG(status.st_mode) || seed_file(copier, source, stored, &status, error);
}

static void load_record(Copier *copier, const GString *text)
{
    g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);

    for (char **line = lines; *line != NULL; line++) {
        const char *tab = strchr(*line, '\t');

        if (tab != NULL)
            g_hash_table_insert(copier->earlier, g_strcompress(tab + 1),
                                g_strndup(*line, tab - *line));
    }
}

static void remove_stale(gpointer stored, gpointer state, gpointer data)
{
    const Copier *copier = data;

    remove_note(copier, stored);
    /* A synced file is a login, whose changes have been written back. No copy of it may stay. */
    if (strcmp(state, synced) == 0)
        aj_tree_unlink(copier->private_dir, stored);
    else
        aj_kept_copy_remove(copier->kept, stored);
}

/* On the record, the link is removed when the user removes theirs. */
static void record_link(gpointer stored, gpointer mount, gpointer data)
{
    Copier *copier = data;

    if (((const AjMount *)mount)->kind == AJ_MOUNT_LINK)
        keep_on_record(copier, stored, linked);
}

static void make_room(gpointer stored, gpointer mount, gpointer kept)
{
    aj_kept_copy_make_room(kept, stored, ((const AjMount *)mount)->kind == AJ_MOUNT_LINK);
}

static gboolean copy_all(Copier *copier, const GPtrArray *seeds, GError **error)
{
    for (guint i = 0; i < seeds->len; i++) {
        const AjSeed *seed = seeds->pdata[i];
        const char *top = seed->grant->place.real;

        copier->seed = seed;
        /* The supervisor copies a synced file. Recording it gets it removed when its rule is. */
        if (seed->grant->verdict == AJ_VERDICT_SYNC)
            keep_on_record(copier, seed->stored, synced);
        else if (seed->grant->verdict == AJ_VERDICT_REDACT
                     ? !seed_file(copier, top, seed->stored, &seed->grant->place.status, error)
                     : !copy_entry(copier, top, seed->stored, 0, error))
            return FALSE;
    }
    return TRUE;
}

gboolean aj_copy_seeds(const AjPlan *plan, const AjRunInputs *inputs, int private_dir,
                       GError **error)
{
    g_autoptr(GHashTable) earlier = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) record = g_string_new(NULL);
    g_auto(GStrv) note_files = aj_note_find_files(plan);
    Copier copier = { plan, inputs, private_dir, NULL, NULL, earlier, record, 0, note_files, NULL };

    return copy_all(&copier, plan->layout->seeds, error) &&
           aj_note_place(plan->policy, private_dir, note_files, error);
}

/* Locks the kept home until its descriptor is closed, and returns the record's text. */
static GString *open_record(Copier *copier, GError **error)
{
    if (copier->private_dir < 0 || flock(copier->private_dir, LOCK_EX) < 0) {
        aj_fail_errno(error, "cannot lock the kept home");
        return NULL;
    }

    GString *text = aj_tree_read(copier->private_dir, record_name, MAX_RECORD_BYTES);
    if (text == NULL)
        return g_string_new(NULL);
    load_record(copier, text);
    return text;
}

static gboolean save_record(const Copier *copier, const GString *before, GError **error)
{
    return g_string_equal(before, copier->record) ||
           aj_tree_write(copier->private_dir, record_name, copier->record) ||
           aj_fail_errno(error, "cannot write to the kept home");
}

gboolean aj_copy_seeds_to_kept_home(const AjPlan *plan, const AjRunInputs *inputs, const char *path,
                                    const char *run_id, GPtrArray *warnings, GError **error)
{
    g_autoptr(GHashTable) earlier = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GString) record = g_string_new(NULL);
    aj_autofd int private_dir = aj_tree_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
    AjKeptHome kept = { path, run_id, warnings, plan->policy, private_dir };
    g_auto(GStrv) note_files = aj_note_find_files(plan);
    g_autoptr(GHashTable) covered = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Copier copier = { plan,    inputs, private_dir, &kept,      NULL,
                      earlier, record, 0,           note_files, covered };
    g_autoptr(GString) before = open_record(&copier, error);

    if (before == NULL || !copy_all(&copier, plan->layout->seeds, error))
        return FALSE;
    g_hash_table_foreach(covered, record_link, &copier);
    g_hash_table_foreach(earlier, remove_stale, &copier);
    g_hash_table_foreach(covered, make_room, &kept);
    return save_record(&copier, before, error) &&
           aj_note_place(plan->policy, private_dir, note_files, error);
}

gboolean aj_copy_change_seed(const AjPlan *plan, const AjSeed *seed, gboolean is_wanted,
                             const AjKeptHome *home, GError **error)
{
    g_autoptr(GHashTable) earlier = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GString) record = g_string_new(NULL);
    aj_autofd int private_dir = aj_tree_open(home->directory, ".", O_RDONLY | O_DIRECTORY);
    const char *source = seed->grant->place.real;
    const AjKeptHome *kept = home->path != NULL ? home : NULL;
    Copier copier = { plan, &(AjRunInputs){ 0 }, private_dir, kept, seed, earlier, record,
                      0,    (char *[]){ NULL },  NULL };
    g_autoptr(GString) before = open_record(&copier, error);

    if (before == NULL || (is_wanted && !copy_entry(&copier, source, seed->stored, 0, error)))
        return FALSE;
    if (!is_wanted && kept == NULL)
        aj_tree_unlink(private_dir, seed->stored); /* The jail may have removed it first. */
    else if (!is_wanted && g_hash_table_remove(earlier, seed->stored))
        aj_kept_copy_remove(kept, seed->stored);
    g_hash_table_foreach(earlier, append_to_record, record);
    return kept == NULL || save_record(&copier, before, error);
}

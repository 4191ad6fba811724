#include "guard/redacted.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "guard/holders.h"
#include "guard/write_back.h"
#include "protocol/parse_client.h"
#include "secrets/start.h"
#include "store/places.h"
#include "store/saved_files.h"

enum {
    /* A jail that writes without end must not keep the supervisor busy. */
    WAIT_MS = 20,
    MAX_TRIES = 100,
    MAX_KEPT_VERSIONS = 10,
    MAX_NAMES = 4,
};

typedef struct {
    const AjMount *mount;
    char *mask_name;
    int mask;
    int opens;        /* the number of its watch, or -1 */
    GString *real;    /* as last read, or NULL */
    GString *base;    /* what the mask holds while the jail has no edit that is yet to land */
    GString *refused; /* the edit that could not land, or NULL */
    char *refusal;
    guint kept;
    guint tries;        /* how often in a row the file was open for writing */
    gboolean is_hidden; /* whole, since it cannot be read as its format */
    gboolean is_recorded;
    gboolean is_from_start;
} File;

struct AjRedacted {
    AjDecider *decider;
    const AjRunInputs *inputs;
    int directory; /* of the masks' sources */
    GPtrArray *files;
    guint timer;
    AjDirectoryWatch *watch; /* may be NULL */
};

static void replace_text(GString **place, GString *text)
{
    if (*place != NULL)
        g_string_free(*place, TRUE);
    *place = text;
}

static void file_free(gpointer data)
{
    File *file = data;

    g_free(file->mask_name);
    aj_fd_clear(&file->mask);
    replace_text(&file->real, NULL);
    replace_text(&file->base, NULL);
    replace_text(&file->refused, NULL);
    g_free(file->refusal);
    g_free(file);
}

AjRedacted *aj_redacted_new(AjDecider *decider, const AjRunInputs *inputs)
{
    AjRedacted *redacted = g_new(AjRedacted, 1);

    *redacted =
        (AjRedacted){ decider, inputs, -1, g_ptr_array_new_with_free_func(file_free), 0, NULL };
    return redacted;
}

void aj_redacted_free(AjRedacted *redacted)
{
    g_clear_handle_id(&redacted->timer, g_source_remove);
    aj_fd_clear(&redacted->directory);
    g_ptr_array_unref(redacted->files);
    g_free(redacted);
}

static const char *shorten(const AjRedacted *redacted, const File *file)
{
    return aj_path_shorten(file->mount->path,
                           redacted->decider->run->plan->policy->context->project);
}

static GString *read_mask(const File *file)
{
    return lseek(file->mask, 0, SEEK_SET) < 0 ? NULL
                                              : aj_fd_read_all(file->mask, AJ_MAX_REDACTED_BYTES);
}

static gboolean write_mask(const File *file, const GString *text)
{
    return aj_fd_write_at(file->mask, text->str, text->len, 0) &&
           ftruncate(file->mask, (off_t)text->len) == 0;
}

static gboolean holds_secrets(const AjRedacted *redacted, const File *file)
{
    const GPtrArray *entries = redacted->inputs->secrets->entries;

    for (guint i = 0; i < entries->len; i++)
        if (g_strcmp0(((AjSecretEntry *)entries->pdata[i])->secret.source, file->mount->path) == 0)
            return TRUE;
    return file->is_hidden || (file->real != NULL && !g_string_equal(file->real, file->base));
}

/* From then on the file keeps its mask, even if a jail makes git track it. */
static gboolean record(const AjRedacted *redacted, File *file, GError **error)
{
    if (file->is_recorded || !file->mount->grant->is_untracked || !holds_secrets(redacted, file))
        return TRUE;
    file->is_recorded =
        aj_places_record_untracked(redacted->decider->run->store, file->mount->path, error);
    return file->is_recorded;
}

static void keep(const AjRedacted *redacted, File *file, const char *reason)
{
    const AjRunContext *run = redacted->decider->run;
    AjSavedFiles saved = { run->store, run->id, "edits" };
    g_autoptr(GError) error = NULL;
    struct stat status;
    gboolean is_kept =
        ++file->kept <= MAX_KEPT_VERSIONS && fstat(file->mask, &status) == 0 &&
        status.st_size <= AJ_MAX_REDACTED_BYTES && lseek(file->mask, 0, SEEK_SET) == 0 &&
        aj_saved_files_copy_file(&saved, file->mount->path, file->mask, S_IRUSR | S_IWUSR, &error);
    g_autofree char *place = aj_saved_files_path(&saved);

    aj_summary_add_warning(
        redacted->decider->summary, "the jail's edit of %s did not reach your file, since %s; %s%s",
        shorten(redacted, file), reason, is_kept ? "its version is under " : "it could not be kept",
        is_kept ? place : "");
}

/* Returns the text to show, with the edits that the jail has made in `mask`. */
static GString *merge_edits(const AjRedacted *redacted, File *file, const GString *shown,
                            const GString *mask)
{
    if (mask != NULL && g_string_equal(mask, file->base))
        return aj_text_copy(shown);

    const char *const arguments[] = { "", "known", file->base->str, shown->str, NULL };
    g_auto(GStrv) answer = mask == NULL || file->is_hidden
                               ? NULL
                               : aj_parse(AJ_PARSE_MERGE, mask->str, mask->len, arguments);
    gboolean is_merged = answer != NULL && g_strv_length(answer) == 2;

    if (!is_merged || *answer[1] != '\0')
        keep(redacted, file, "you changed the same lines");
    return is_merged ? g_string_new(answer[0]) : aj_text_copy(shown);
}

/* Takes `real`, which is NULL if the file cannot be read. */
static void show(const AjRedacted *redacted, File *file, GString *real)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GString) shown =
        real == NULL ? NULL
                     : aj_redact_planned_file(redacted->decider->run->plan, file->mount->grant,
                                              real, redacted->inputs->secrets, &error);

    if (error != NULL && !file->is_hidden)
        aj_summary_add_warning(redacted->decider->summary, "%s was hidden: %s",
                               shorten(redacted, file), error->message);
    file->is_hidden = shown == NULL;
    if (file->is_hidden)
        shown = g_string_new(file->mount->source);
    replace_text(&file->real, real);
    replace_text(&file->refused, NULL);
    if (g_string_equal(shown, file->base))
        return;

    g_autoptr(GString) mask = read_mask(file);
    g_autoptr(GString) next = merge_edits(redacted, file, shown, mask);

    /* If the jail's memory is full, what is left in the mask must not pass for an edit. */
    if (!write_mask(file, next)) {
        file->is_hidden = TRUE;
        aj_summary_add_warning(redacted->decider->summary,
                               "the jail did not get your edit of %s: %s", shorten(redacted, file),
                               g_strerror(errno));
    }
    replace_text(&file->base, g_steal_pointer(&shown));
}

static void write_back(const AjRedacted *redacted, File *file)
{
    g_autoptr(GString) mask = read_mask(file);
    g_autoptr(GError) error = NULL;

    if (mask == NULL || file->real == NULL || file->is_hidden || !file->mount->takes_edits ||
        g_string_equal(mask, file->base) ||
        (file->refused != NULL && g_string_equal(mask, file->refused)))
        return;

    const char *path = file->mount->path;
    const AjPolicy *policy = redacted->decider->run->plan->policy;
    AjWriteBack edit = { policy, redacted->inputs->secrets, path, file->real, file->base, mask };
    GString *real = aj_write_back(&edit, &error);

    if (real == NULL) {
        replace_text(&file->refused, g_steal_pointer(&mask));
        g_free(file->refusal);
        file->refusal = g_strdup(error->message);
        return;
    }
    replace_text(&file->real, real);
    replace_text(&file->base, g_steal_pointer(&mask));
    aj_audit_record(redacted->decider->audit,
                    &(AjEvent){ "protect", path, .reason = "got the jail's edit" });
}

/* Whether the file is as the plan saw it, and so as it was redacted at the start. */
static gboolean is_as_planned(const File *file)
{
    const AjResolved *planned = &file->mount->grant->place;
    struct stat now = aj_tree_look(file->mount->path);

    return file->is_from_start && file->real == NULL && planned->exists &&
           now.st_ino == planned->status.st_ino && now.st_size == planned->status.st_size &&
           aj_nanoseconds(&now.st_ctim) == aj_nanoseconds(&planned->status.st_ctim);
}

/* Returns FALSE if an editor has the file open, whose text may then be half of one. */
static gboolean exchange(const AjRedacted *redacted, File *file, gboolean both_ways)
{
    aj_autofd int lease = aj_holders_keep_writers_out(file->mount->path);

    if (lease < 0 && (errno == ENOENT || errno == EAGAIN))
        return errno == ENOENT;

    g_autoptr(GString) real = aj_tree_read(AT_FDCWD, file->mount->path, AJ_MAX_REDACTED_BYTES);
    g_autoptr(GError) error = NULL;

    aj_fd_clear(&lease);
    if (real != NULL && is_as_planned(file))
        file->real = aj_text_copy(real);

    gboolean has_changed = real == NULL || file->real == NULL || !g_string_equal(real, file->real);
    if (!has_changed && !both_ways)
        return TRUE;

    /* The helper is not shared between a file's secrets and the jail's other input. */
    aj_parse_stop();
    if (has_changed)
        show(redacted, file, g_steal_pointer(&real));
    if (both_ways)
        write_back(redacted, file);
    aj_parse_stop();
    if (!record(redacted, file, &error))
        aj_summary_add_warning(redacted->decider->summary, "%s", error->message);
    return TRUE;
}

static gboolean synchronise_waiting(gpointer data);

static void schedule(AjRedacted *redacted)
{
    if (redacted->timer == 0)
        redacted->timer = g_timeout_add(WAIT_MS, synchronise_waiting, redacted);
}

/* agentjail's own reading is not to be reported, and the file may be a new one. */
static void synchronise(AjRedacted *redacted, File *file, gboolean both_ways)
{
    if (redacted->watch != NULL && file->opens >= 0)
        aj_directory_watch_remove(redacted->watch, file->opens);
    file->tries = exchange(redacted, file, both_ways) ? 0 : file->tries + 1;
    /* The event for a closed file comes a little before the kernel counts it as closed. */
    if (file->tries > 0 && file->tries < MAX_TRIES)
        schedule(redacted);
    file->opens = redacted->watch != NULL && holds_secrets(redacted, file)
                      ? aj_directory_watch_opens(redacted->watch, file->mount->path)
                      : -1;
}

static File *add_file(AjRedacted *redacted, const AjMount *mount, const GString *text,
                      GError **error)
{
    File *file = g_new(File, 1);

    *file = (File){ .mount = mount,
                    .mask = -1,
                    .opens = -1,
                    .mask_name = aj_mount_source_name(mount->path),
                    .base = text != NULL ? aj_text_copy(text) : g_string_new(mount->source),
                    .is_hidden = text == NULL };
    /* An earlier mask at this path may have left its source read-only. */
    if (fchmodat(redacted->directory, file->mask_name, S_IRUSR | S_IWUSR, 0) == 0 ||
        errno == ENOENT)
        file->mask = openat(redacted->directory, file->mask_name,
                            O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file->mask < 0 || !write_mask(file, file->base)) {
        aj_fail_errno(error, "cannot make the mask of %s", mount->path);
        file_free(file);
        return NULL;
    }
    g_ptr_array_add(redacted->files, file);
    return file;
}

/* The mask has the file's mode, but a write to the notice of a hidden file should fail. */
static gboolean set_mode(const File *file, GError **error)
{
    mode_t mode = file->mount->grant->place.status.st_mode & ACCESSPERMS;

    return fchmod(file->mask, file->is_hidden ? S_IRUSR : mode) == 0 ||
           aj_fail_errno(error, "cannot make the mask of %s", file->mount->path);
}

gboolean aj_redacted_begin(AjRedacted *redacted, int memory, GError **error)
{
    const GPtrArray *mounts = redacted->decider->run->plan->layout->mounts;

    redacted->directory = aj_tree_make(memory, AJ_MASKS_IN_MEMORY, S_IFDIR);
    if (redacted->directory < 0)
        return aj_fail_errno(error, "cannot make the jail's masks");
    for (guint i = 0; i < mounts->len; i++) {
        const AjMount *mount = mounts->pdata[i];

        if (mount->kind != AJ_MOUNT_REDACTED)
            continue;

        File *file =
            add_file(redacted, mount, aj_run_inputs_redacted(redacted->inputs, mount->path), error);
        if (file == NULL || !set_mode(file, error) || !record(redacted, file, error))
            return FALSE;
        file->is_from_start = TRUE;
    }
    return TRUE;
}

gboolean aj_redacted_add(AjRedacted *redacted, const AjMount *mount, GError **error)
{
    File *file = add_file(redacted, mount, NULL, error);

    if (file == NULL)
        return FALSE;
    file->is_hidden = FALSE;
    synchronise(redacted, file, FALSE);
    return set_mode(file, error);
}

void aj_redacted_watch(AjRedacted *redacted, AjDirectoryWatch *watch)
{
    redacted->watch = watch;
    for (guint i = 0; i < redacted->files->len; i++) {
        const File *file = redacted->files->pdata[i];
        g_autofree char *parent = g_path_get_dirname(file->mount->path);
        aj_autofd int directory = aj_tree_open(AT_FDCWD, parent, O_PATH | O_DIRECTORY);

        if (directory >= 0)
            aj_directory_watch_require(watch, directory, TRUE);
    }
    if (redacted->files->len > 0)
        aj_directory_watch_require(watch, redacted->directory, TRUE);
}

static gboolean is_edited(const File *file)
{
    g_autoptr(GString) mask = read_mask(file);

    return mask == NULL || !g_string_equal(mask, file->base);
}

static gboolean synchronise_waiting(gpointer data)
{
    AjRedacted *redacted = data;

    redacted->timer = 0;
    for (guint i = 0; i < redacted->files->len; i++)
        if (((File *)redacted->files->pdata[i])->tries > 0 || is_edited(redacted->files->pdata[i]))
            synchronise(redacted, redacted->files->pdata[i], TRUE);
    return G_SOURCE_REMOVE;
}

static gboolean has_name(const File *file, const char *name)
{
    return strcmp(name, strrchr(file->mount->path, '/') + 1) == 0;
}

gboolean aj_redacted_has_name(const AjRedacted *redacted, const char *name)
{
    for (guint i = 0; i < redacted->files->len; i++)
        if (has_name(redacted->files->pdata[i], name))
            return TRUE;
    return FALSE;
}

void aj_redacted_note(AjRedacted *redacted, const char *name)
{
    for (guint i = 0; i < redacted->files->len; i++) {
        File *file = redacted->files->pdata[i];
        gboolean is_hosts = name == NULL || has_name(file, name);

        if (is_hosts) {
            file->tries = 0;
            synchronise(redacted, file, FALSE);
        }
        if (is_hosts ? is_edited(file) : strcmp(name, file->mask_name) == 0)
            schedule(redacted);
    }
}

const GString *aj_redacted_text(const AjRedacted *redacted, const char *path)
{
    for (guint i = 0; i < redacted->files->len; i++) {
        const File *file = redacted->files->pdata[i];

        if (strcmp(file->mount->path, path) == 0 && holds_secrets(redacted, file))
            return file->base;
    }
    return NULL;
}

static void keep_if_edited(const AjRedacted *redacted, File *file)
{
    if (is_edited(file))
        keep(redacted, file,
             file->refused != NULL ? file->refusal : "yours could not be read and changed");
}

/* Placeholders that the jail has read go on working, unless the file is out of its sight now. */
static void retire(AjRedacted *redacted, File *file)
{
    const char *path = file->mount->path;
    const AjGrant *grant = aj_file_map_lookup(redacted->decider->run->plan->files, path);

    if (is_edited(file))
        synchronise(redacted, file, TRUE);
    keep_if_edited(redacted, file);
    if (redacted->watch != NULL && file->opens >= 0)
        aj_directory_watch_remove(redacted->watch, file->opens);
    if (grant == NULL || grant->verdict < AJ_VERDICT_REDACT)
        aj_secret_table_forget(redacted->inputs->secrets, path);
}

gboolean aj_redacted_follow(AjRedacted *redacted, const GPtrArray *mounts, GError **error)
{
    g_autoptr(GHashTable) missing = g_hash_table_new(g_str_hash, g_str_equal);
    GHashTableIter each;

    for (guint i = 0; i < mounts->len; i++) {
        const AjMount *mount = mounts->pdata[i];

        if (mount->kind == AJ_MOUNT_REDACTED && mount->grant->text == NULL)
            g_hash_table_insert(missing, mount->path, (gpointer)mount);
    }
    for (guint i = redacted->files->len; i-- > 0;) {
        File *file = redacted->files->pdata[i];

        if (!g_hash_table_contains(missing, file->mount->path)) {
            retire(redacted, file);
            g_ptr_array_remove_index(redacted->files, i);
            continue;
        }
        file->mount = g_hash_table_lookup(missing, file->mount->path);
        g_hash_table_remove(missing, file->mount->path);
    }
    g_hash_table_iter_init(&each, missing);
    for (gpointer mount; g_hash_table_iter_next(&each, NULL, &mount);)
        if (!aj_redacted_add(redacted, mount, error))
            return FALSE;
    return TRUE;
}

void aj_redacted_finish(AjRedacted *redacted)
{
    g_autoptr(GString) names = g_string_new(NULL);
    const char *first = NULL;
    guint count = 0;

    redacted->watch = NULL;
    g_clear_handle_id(&redacted->timer, g_source_remove);
    synchronise_waiting(redacted);
    g_clear_handle_id(&redacted->timer, g_source_remove);
    for (guint i = 0; i < redacted->files->len; i++) {
        File *file = redacted->files->pdata[i];

        keep_if_edited(redacted, file);
        if (file->is_hidden || !holds_secrets(redacted, file) || ++count > MAX_NAMES)
            continue;
        g_string_append_printf(names, "%s%s", first == NULL ? "" : ", ", shorten(redacted, file));
        first = first == NULL ? shorten(redacted, file) : first;
    }
    if (count > MAX_NAMES)
        g_string_append_printf(names, " and %u more", count - MAX_NAMES);
    if (count > 0)
        aj_summary_add_standing_notice(
            redacted->decider->summary,
            "the jail saw placeholders in %s; to let a host get a secret, under "
            "[secrets]: NAME = HOST; to show a file: --read %s",
            names->str, first);
}

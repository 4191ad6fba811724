#include "review/applying.h"

#include "changes/compare.h"
#include "changes/staged.h"
#include "changes/vetting.h"
#include "checkpoint/left_out.h"
#include "checkpoint/take.h"
#include "common/error.h"
#include "common/text.h"
#include "common/tree.h"
#include "review/overlay.h"
#include "store/live.h"
#include "store/record.h"

/* A path, the mode that it is to get, and its content if that is not the jail's file. */
#define WRITE "(ayumay)"

enum {
    APPLYING_FORMAT = 1,
};

/* The journal's number, the id of the checkpoint, and the writes of all attempts. */
static const AjRecordVersion versions[] = { { "(uusa" WRITE ")", NULL } };

static const char name[] = "applying";

typedef struct {
    AjCheckpointStore *store;
    GPtrArray *checkpoints;
    const AjCheckpoint *first; /* taken before the first attempt, or NULL */
    GHashTable *writes;        /* path → WRITE */
} Applying;

static void applying_clear(Applying *applying)
{
    g_clear_pointer(&applying->checkpoints, g_ptr_array_unref);
    g_clear_pointer(&applying->store, aj_checkpoint_store_free);
    g_clear_pointer(&applying->writes, g_hash_table_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Applying, applying_clear)

static void add_write(const Applying *applying, GVariant *write)
{
    char *path;

    g_variant_get_child(write, 0, "^ay", &path);
    g_hash_table_replace(applying->writes, path, write);
}

static gboolean load(Applying *applying, const AjStore *store, const AjReview *review,
                     const AjJournal *journal, GError **error)
{
    const char *common = *review->common_directory != '\0' ? review->common_directory : NULL;

    applying->writes =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_variant_unref);
    applying->store = aj_checkpoint_store_open(store, review->project, common, error);
    if (applying->store == NULL || (applying->checkpoints = aj_checkpoint_list(
                                        applying->store, review->project, error)) == NULL)
        return FALSE;
    if (!journal->is_resumed || !aj_tree_has(review->directory, name))
        return TRUE;

    g_autoptr(GVariant) record = aj_record_load(review->directory, name, versions, error);
    g_autoptr(GVariantIter) writes = NULL;
    const char *id;
    guint32 number;

    if (record == NULL)
        return FALSE;
    g_variant_get(record, "(uu&sa" WRITE ")", NULL, &number, &id, &writes);
    if (number == journal->number)
        applying->first = aj_checkpoint_choose(applying->checkpoints, id, NULL);
    for (GVariant *write; applying->first != NULL && (write = g_variant_iter_next_value(writes));)
        add_write(applying, write);
    return TRUE;
}

static gboolean save(const Applying *applying, const AjReview *review, const AjApply *apply,
                     GError **error)
{
    for (guint i = 0; i < apply->chosen->len; i++) {
        const AjChange *change = apply->chosen->pdata[i];
        const GString *text = change->content;
        GVariant *content =
            text == NULL ? NULL
                         : g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, text->str, text->len, 1);

        add_write(applying, g_variant_ref_sink(g_variant_new("(^ayum@ay)", change->path,
                                                             change->after.mode, content)));
    }

    g_autoptr(GList) writes = g_hash_table_get_values(applying->writes);
    GVariantBuilder all;

    g_variant_builder_init(&all, G_VARIANT_TYPE("a" WRITE));
    for (const GList *write = writes; write != NULL; write = write->next)
        g_variant_builder_add_value(&all, write->data);
    return aj_record_save(review->directory, name,
                          g_variant_new("(uusa" WRITE ")", APPLYING_FORMAT, apply->journal->number,
                                        applying->first->id, &all),
                          error);
}

/* Checkpoints leave large ignored files out. Returns those that are about to be lost, or NULL. */
static GPtrArray *find_large(AjCheckpointStore *store, AjTakeRequest request,
                             const GPtrArray *chosen, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    AjEntry entry;

    for (guint i = 0; i < chosen->len; i++)
        if (((const AjChange *)chosen->pdata[i])->before.size > AJ_LARGE_FILE_BYTES &&
            S_ISREG(((const AjChange *)chosen->pdata[i])->before.mode))
            g_ptr_array_add(paths, ((AjChange *)chosen->pdata[i])->path);
    if (paths->len == 0)
        return g_steal_pointer(&paths);

    request.about.roots = paths;
    request.about.is_partial = request.is_temporary = TRUE;

    g_autoptr(AjCheckpoint) trial = aj_checkpoint_take(store, &request, error);
    for (guint i = paths->len; trial != NULL && i > 0; i--)
        if (aj_checkpoint_find_entry(store, trial, paths->pdata[i - 1], &entry, NULL) &&
            entry.unsaved != AJ_UNSAVED_LARGE)
            g_ptr_array_remove_index(paths, i - 1);
    return trial == NULL ? NULL : g_steal_pointer(&paths);
}

static gboolean take_first(Applying *applying, AjTakeRequest request, const GPtrArray *chosen,
                           GError **error)
{
    g_autoptr(GPtrArray) large = find_large(applying->store, request, chosen, error);
    /* This kind leaves nothing out. */
    AjTakeRequest of_large = { .about = request.about, .is_temporary = TRUE };
    g_autoptr(AjCheckpoint) cover = NULL;

    of_large.about.kind = AJ_CHECKPOINT_WATCHED;
    of_large.about.roots = large;
    of_large.about.is_partial = TRUE;
    if (large == NULL ||
        (large->len > 0 && (cover = aj_checkpoint_take(applying->store, &of_large, error)) == NULL))
        return FALSE;
    request.also_cover = cover;

    AjCheckpoint *first = aj_checkpoint_take(applying->store, &request, error);
    if (first != NULL)
        g_ptr_array_add(applying->checkpoints, first);
    applying->first = first;
    return first != NULL && aj_checkpoint_store_flush(applying->store, error);
}

/* An attempt with other paths may have taken the checkpoint. A conflict gets a backup anyway. */
static gboolean check_covered(const Applying *applying, const GPtrArray *chosen, GError **error)
{
    for (guint i = 0; i < chosen->len; i++) {
        const AjChange *change = chosen->pdata[i];
        AjEntry entry;

        if (change->before.size > AJ_LARGE_FILE_BYTES && change->conflict == NULL &&
            aj_checkpoint_find_entry(applying->store, applying->first, change->path, &entry,
                                     NULL) &&
            entry.unsaved == AJ_UNSAVED_LARGE)
            return aj_fail(error,
                           "an apply of other paths was cut short, and has not saved %s; run "
                           "that one again first",
                           change->label);
    }
    return TRUE;
}

static void take_last(const Applying *applying, AjTakeRequest request, const AjStore *store,
                      const AjPolicy *policy)
{
    g_autoptr(GPtrArray) live_runs = aj_live_runs(store);
    g_autoptr(GError) error = NULL;

    request.about.kind = AJ_CHECKPOINT_END;
    request.also_cover = applying->first;

    g_autoptr(AjCheckpoint) last = aj_checkpoint_take(applying->store, &request, &error);
    if (last == NULL)
        aj_say("warning: agentjail undo will need --force, as no checkpoint follows: %s",
               error->message);
    else if (!aj_checkpoint_store_trim(applying->store,
                                       aj_policy_number(policy, AJ_SETTING_CHECKPOINTS_SIZE),
                                       live_runs, &error) ||
             !aj_checkpoint_store_flush(applying->store, &error))
        aj_say("warning: %s", error->message);
}

gboolean aj_applying_run(const AjReview *review, AjApply *apply, const AjPolicy *policy,
                         GError **error)
{
    g_auto(GStrv) rebuilt =
        aj_setting_split(aj_policy_setting(policy, AJ_SETTING_CHECKPOINTS_SKIP));
    g_auto(Applying) applying = { 0 };
    AjTakeRequest request = { .about = { .kind = AJ_CHECKPOINT_APPLY,
                                         .run = (char *)aj_review_id(review),
                                         .project = review->project,
                                         .git_directory = review->git_directory,
                                         .common_directory = review->common_directory,
                                         .roots = review->roots },
                              .rebuilt_names = (const char *const *)rebuilt };

    if (!aj_journal_remove_temp_files(apply->journal, review->roots, error))
        return FALSE;
    if (!load(&applying, apply->store, review, apply->journal, error) ||
        (applying.first == NULL && !take_first(&applying, request, apply->chosen, error)) ||
        !save(&applying, review, apply, error)) {
        g_prefix_error(error, "nothing was applied, as no checkpoint could be taken first: ");
        return FALSE;
    }
    if ((apply->journal->is_resumed && !check_covered(&applying, apply->chosen, error)) ||
        !aj_apply(apply, error))
        return FALSE;
    take_last(&applying, request, apply->store, policy);
    return TRUE;
}

/* Whether the project's file is as `write` would leave it. `jails` may be NULL. */
static gboolean is_as_written(const AjChange *change, GVariant *write, const AjChange *jails)
{
    g_autoptr(GVariant) content = NULL;
    mode_t mode;

    g_variant_get(write, "(^&ayum@ay)", NULL, &mode, &content);
    /* A directory gets its mode last. */
    if (S_ISDIR(mode) || mode == 0)
        return (change->before.mode & S_IFMT) == (mode & S_IFMT);
    if (content != NULL) {
        g_autoptr(GString) text = aj_change_read(change, AJ_BEFORE, g_variant_get_size(content));

        return text != NULL && text->len == g_variant_get_size(content) &&
               (text->len == 0 || memcmp(text->str, g_variant_get_data(content), text->len) == 0);
    }
    if (jails == NULL)
        return FALSE;

    AjChange as_applied = *jails;
    as_applied.after.mode = mode;
    return aj_change_is_same(&as_applied) ||
           (g_strcmp0(change->git_path, "index") == 0 && aj_change_stages_the_same(jails));
}

/* Leaves only what `apply` has written. New objects stay, as the user may have used them since. */
static void choose_own(const Applying *applying, const AjApply *back, const AjChanges *overlay,
                       GPtrArray *spared)
{
    for (guint i = 0; i < back->changes->all->len; i++) {
        AjChange *change = back->changes->all->pdata[i];
        GVariant *write = g_hash_table_lookup(applying->writes, change->path);
        const AjChange *dot_git = change;

        while (dot_git->git_path != NULL && dot_git->parent != NULL)
            dot_git = dot_git->parent;
        if (write == NULL ||
            (change->git_path != NULL && dot_git->after.mode != 0 && change->after.mode == 0 &&
             aj_text_matches("(?s)(lfs/)?objects/.+", change->git_path))) {
            change->differs = FALSE;
        } else if (change->differs && !aj_journal_has_cleared(back->journal, change) &&
                   !is_as_written(change, write, aj_changes_find(overlay, change->path, NULL))) {
            change->differs = FALSE;
            g_ptr_array_add(spared, g_strdup(change->label));
        }
    }
    aj_vet_directories(back->changes);
}

gboolean aj_applying_roll_back(const AjStore *store, const AjReview *review, GPtrArray *spared,
                               gboolean *is_done, GError **error)
{
    g_auto(Applying) applying = { 0 };
    g_autoptr(AjCheckpoint) now = NULL;
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    g_auto(AjApply) back = { .store = store, .run = aj_review_id(review), .command = "discard" };

    back.journal = aj_journal_open(review->directory, error);
    if (back.journal == NULL || !aj_journal_remove_temp_files(back.journal, review->roots, error) ||
        !load(&applying, store, review, back.journal, error))
        return FALSE;
    *is_done = applying.first != NULL;
    if (!*is_done)
        return TRUE;

    g_autoptr(AjChanges) overlay = aj_overlay_scan(review, error);
    if (overlay != NULL)
        now = aj_checkpoint_take_like(applying.store, applying.first, AJ_CHECKPOINT_UNDO, TRUE,
                                      error);
    if (now != NULL)
        back.changes =
            aj_changes_from_checkpoint(applying.store, applying.first, AJ_AFTER, now, NULL, error);
    if (back.changes == NULL)
        return FALSE;
    aj_classify(back.changes);
    choose_own(&applying, &back, overlay, spared);
    return aj_apply_choose(&back, all, error) && aj_apply(&back, error);
}

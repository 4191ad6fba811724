#include "store/reviews.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "store/record.h"
#include "store/run_lookup.h"

#define FORMAT "(ux^ay^ay^ay^ay@aay@aay@aay@aaybb)"
#define DROPPED ".dropped-"

enum {
    REVIEW_FORMAT = 1,
};

static const AjRecordVersion versions[] = { { "(uxayayayayaayaayaayaaybb)", NULL } };

static AjReview *review_new(const char *directory)
{
    AjReview *review = g_new(AjReview, 1);

    *review = (AjReview){
        .directory = g_strdup(directory),
        .lock = -1,
        .roots = g_ptr_array_new_with_free_func(g_free),
        .runs = g_ptr_array_new_with_free_func(g_free),
        .watched = g_ptr_array_new_with_free_func(g_free),
        .protected = g_ptr_array_new_with_free_func(g_free),
    };
    return review;
}

static void clear_record(AjReview *review)
{
    g_clear_pointer(&review->project, g_free);
    g_clear_pointer(&review->git_directory, g_free);
    g_clear_pointer(&review->common_directory, g_free);
    g_clear_pointer(&review->head, g_free);
    g_ptr_array_set_size(review->roots, 0);
    g_ptr_array_set_size(review->runs, 0);
    g_ptr_array_set_size(review->watched, 0);
    g_ptr_array_set_size(review->protected, 0);
}

void aj_review_free(AjReview *review)
{
    clear_record(review);
    aj_fd_clear(&review->lock);
    g_free(review->directory);
    g_ptr_array_unref(review->roots);
    g_ptr_array_unref(review->runs);
    g_ptr_array_unref(review->watched);
    g_ptr_array_unref(review->protected);
    g_free(review);
}

static gboolean load(AjReview *review, GError **error)
{
    g_autoptr(GVariant) record = aj_record_load(review->directory, "about", versions, error);
    GVariant *lists[4];

    if (record == NULL)
        return FALSE;
    clear_record(review);
    g_variant_get(record, FORMAT, NULL, &review->since, &review->project, &review->git_directory,
                  &review->common_directory, &review->head, &lists[0], &lists[1], &lists[2],
                  &lists[3], &review->is_noted, &review->has_git_changes);
    aj_record_unpack_paths(lists[0], review->roots);
    aj_record_unpack_paths(lists[1], review->runs);
    aj_record_unpack_paths(lists[2], review->watched);
    aj_record_unpack_paths(lists[3], review->protected);
    return review->runs->len > 0 ||
           aj_fail(error, "%s/about is damaged; remove it", review->directory);
}

gboolean aj_review_save(const AjReview *review, GError **error)
{
    GVariant *record = g_variant_new(
        FORMAT, REVIEW_FORMAT, review->since, review->project, review->git_directory,
        review->common_directory, review->head, aj_record_pack_paths(review->roots),
        aj_record_pack_paths(review->runs), aj_record_pack_paths(review->watched),
        aj_record_pack_paths(review->protected), review->is_noted, review->has_git_changes);

    return aj_record_save(review->directory, "about", record, error);
}

static gboolean take_lock(AjReview *review, const char *project, GError **error)
{
    review->lock = open(review->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    gboolean is_held = review->lock >= 0 && flock(review->lock, LOCK_EX | LOCK_NB) == 0;

    if (!is_held && errno != EWOULDBLOCK && errno != ENOENT)
        return aj_fail_errno(error, "cannot lock %s", review->directory);
    /* The lock's previous holder may have removed the review. */
    return (is_held && aj_tree_still_names(AT_FDCWD, review->directory, review->lock)) ||
           aj_fail(error,
                   "the review of %s is in use, by a jail or by another command; let that end, or "
                   "end the jail with agentjail stop",
                   project);
}

gboolean aj_review_lock(AjReview *review, GError **error)
{
    return take_lock(review, review->project, error) && load(review, error);
}

AjReview *aj_review_begin(const AjStore *store, const char *project, GError **error)
{
    g_autofree char *name = aj_store_name_for_path(project);
    g_autofree char *relative = g_build_filename("reviews", name, NULL);
    g_autofree char *directory = aj_store_make(store, AJ_STORE_DATA, relative, error);
    g_autoptr(AjReview) review = review_new(directory);
    g_autoptr(GError) failure = NULL;

    if (directory == NULL || !take_lock(review, project, error))
        return NULL;
    if (load(review, &failure))
        return g_steal_pointer(&review);
    if (failure->code != ENOENT) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    review->project = g_strdup(project);
    review->is_noted = TRUE;
    return g_steal_pointer(&review);
}

gboolean aj_review_exists(const AjStore *store, const char *project)
{
    g_autofree char *name = aj_store_name_for_path(project);
    g_autofree char *directory =
        g_build_filename(store->paths[AJ_STORE_DATA], "reviews", name, NULL);

    return aj_tree_has(directory, "about");
}

/* Lists the reviews directory, and sets *real to its path. NULL if there never was a review. */
static GPtrArray *list_names(const AjStore *store, char **real)
{
    g_autofree char *path = g_build_filename(store->paths[AJ_STORE_DATA], "reviews", NULL);

    *real = realpath(path, NULL);
    aj_autofd int directory = *real == NULL ? -1 : open(*real, O_PATH | O_CLOEXEC);
    return aj_tree_list(directory);
}

GPtrArray *aj_review_list(const AjStore *store)
{
    g_autofree char *path = NULL;
    g_autoptr(GPtrArray) names = list_names(store, &path);
    GPtrArray *all = g_ptr_array_new_with_free_func((GDestroyNotify)aj_review_free);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *directory = g_build_filename(path, names->pdata[i], NULL);
        g_autoptr(AjReview) review = review_new(directory);
        g_autoptr(GError) failure = NULL;

        if (strstr(names->pdata[i], DROPPED) != NULL)
            continue;
        if (load(review, &failure))
            g_ptr_array_add(all, g_steal_pointer(&review));
        else if (failure->code != ENOENT)
            aj_say("warning: %s", failure->message);
    }
    return all;
}

static gboolean has_run(const AjReview *review, const char *prefix)
{
    for (guint i = 0; i < review->runs->len; i++)
        if (g_str_has_prefix(review->runs->pdata[i], prefix))
            return TRUE;
    return FALSE;
}

AjReview *aj_review_find(const AjStore *store, const char *project, const char *run, GError **error)
{
    g_autoptr(GPtrArray) all = aj_review_list(store);
    g_autofree char *prefix = aj_run_resolve_name(store, run);

    for (guint i = all->len; i > 0; i--) {
        const AjReview *review = all->pdata[i - 1];

        if (run != NULL ? !has_run(review, prefix) : strcmp(review->project, project) != 0)
            g_ptr_array_remove_index(all, i - 1);
    }
    if (all->len == 1)
        return g_ptr_array_steal_index(all, 0);

    if (all->len > 1)
        aj_fail(error, "several reviews have a run that starts with '%s'; give more of the id",
                run);
    else if (run != NULL)
        aj_fail(error, "no review has a run that starts with '%s'; see agentjail ps", run);
    else
        aj_fail(error,
                "there is no review in %s; start one with agentjail --review, or see agentjail ps "
                "for those of other projects",
                project);
    if (all->len == 0 && error != NULL)
        (*error)->code = ENOENT;
    return NULL;
}

char *aj_review_upper_path(const AjReview *review, guint root)
{
    return g_strdup_printf("%s/%u/upper", review->directory, root);
}

char *aj_review_work_path(const AjReview *review, guint root)
{
    return g_strdup_printf("%s/%u/work", review->directory, root);
}

const char *aj_review_id(const AjReview *review)
{
    return review->runs->pdata[review->runs->len - 1];
}

static gboolean make_layer(const AjReview *review, guint number, const char *root, GError **error)
{
    g_autofree char *upper = aj_review_upper_path(review, number);
    g_autofree char *work = aj_review_work_path(review, number);
    struct stat status;

    if (aj_path_beneath(review->directory, root) != NULL)
        return aj_fail(
            error, "the review would be kept in %s itself; point XDG_DATA_HOME out of it", root);

    /* An overlay's root takes its mode from the upper directory. */
    if (stat(root, &status) < 0 || g_mkdir_with_parents(work, S_IRWXU) < 0 ||
        g_mkdir_with_parents(upper, S_IRWXU) < 0 || chmod(upper, status.st_mode & ALLPERMS) < 0) {
        aj_fail_errno(error, "cannot create %s", upper);
        aj_error_add_cure(error, "make room for it, or point XDG_DATA_HOME elsewhere");
        return FALSE;
    }

    /* Without extended attributes an overlay still mounts, but cannot replace a directory. */
    if (setxattr(work, "user.agentjail", "", 0, 0) == 0)
        return TRUE;
    aj_fail_errno(error, "a review needs extended attributes in %s", review->directory);
    aj_error_add_cure(error, "point XDG_DATA_HOME at a local file system such as ext4 or btrfs");
    return FALSE;
}

/* The project's repository is a root only while it is granted, and its changes outlast that. */
static gboolean roots_fit(const AjReview *review, const GPtrArray *roots)
{
    for (guint i = 0; i < MAX(roots->len, review->roots->len); i++)
        if (strcmp(i < roots->len ? roots->pdata[i] : review->common_directory,
                   i < review->roots->len ? review->roots->pdata[i] : review->common_directory) !=
            0)
            return FALSE;
    return TRUE;
}

gboolean aj_review_set_roots(AjReview *review, const GPtrArray *roots, GError **error)
{
    if (review->runs->len > 0 && !roots_fit(review, roots))
        return aj_fail(error, "the project's repository has moved, or is granted otherwise, since "
                              "its review began; settle that first, with agentjail apply or "
                              "agentjail discard");

    for (guint i = review->roots->len; i < roots->len; i++) {
        if (!make_layer(review, i, roots->pdata[i], error))
            return FALSE;
        g_ptr_array_add(review->roots, g_strdup(roots->pdata[i]));
    }
    return TRUE;
}

gboolean aj_review_drop(const AjReview *review, GError **error)
{
    g_autofree char *aside =
        g_strdup_printf("%s" DROPPED "%08x", review->directory, g_random_int());

    if (rename(review->directory, aside) < 0)
        return aj_fail_errno(error, "cannot remove %s", review->directory);
    return aj_tree_remove(AT_FDCWD, aside) || aj_fail_errno(error, "cannot remove %s", aside);
}

gboolean aj_review_finish_drops(const AjStore *store, const char *project)
{
    g_autofree char *path = NULL;
    g_autoptr(GPtrArray) names = list_names(store, &path);
    g_autofree char *own = project == NULL ? g_strdup("") : aj_store_name_for_path(project);
    gboolean found = FALSE;

    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *directory = g_build_filename(path, names->pdata[i], NULL);

        if (g_str_has_prefix(names->pdata[i], own) && strstr(names->pdata[i], DROPPED) != NULL)
            found |= aj_tree_remove(AT_FDCWD, directory);
    }
    return found;
}

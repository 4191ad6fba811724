#include "guard/other_packages.h"

#include "common/path.h"
#include "common/tree.h"
#include "guard/staged_masks.h"
#include "plan/git_package.h"
#include "store/places.h"

/* Returns the names that are in only one of the two, or have other content. They are borrowed. */
static GList *list_changed(GHashTable *before, GHashTable *now)
{
    GList *names = NULL;
    GHashTableIter each;
    gpointer name;
    gpointer entry;

    for (g_hash_table_iter_init(&each, now); g_hash_table_iter_next(&each, &name, &entry);) {
        const AjIndexEntry *old = g_hash_table_lookup(before, name);

        if (old == NULL || strcmp(old->id, ((AjIndexEntry *)entry)->id) != 0)
            names = g_list_prepend(names, name);
    }
    for (g_hash_table_iter_init(&each, before); g_hash_table_iter_next(&each, &name, NULL);)
        if (!g_hash_table_contains(now, name))
            names = g_list_prepend(names, name);
    return g_list_sort(names, (GCompareFunc)strcmp);
}

static void record_doubt(const AjRunContext *run, const char *path, const AjIndexEntry *entry,
                         AjReportFunc report)
{
    g_autofree char *doubt = aj_git_package_name_doubt(path, entry);
    g_autoptr(GError) error = NULL;

    if (aj_places_record_untracked(run->store, doubt, &error))
        return;

    g_autofree char *what = g_strconcat("will be readable in the next run: ", error->message, NULL);
    report.tell(path, what, report.data);
}

/* A file that has changed during the run is the user's work, and so is its entry. */
static gboolean is_left_behind(const char *path, const AjIndexEntry *entry, gint64 started)
{
    struct stat status = aj_tree_look(path);

    if (status.st_mode == 0)
        return entry != NULL;
    return aj_nanoseconds(&status.st_ctim) < started &&
           (entry == NULL || !S_ISREG(status.st_mode) || aj_would_replace(path, entry));
}

void aj_other_packages_check(const AjRunContext *run, GHashTable *first_index, gint64 started,
                             AjReportFunc report)
{
    const AjPlan *plan = run->plan;
    g_autoptr(GHashTable) index =
        aj_index_find(plan->repository.git_directory, (const char *[]){ "", NULL });
    g_autoptr(GList) changed = list_changed(first_index, index);
    g_autofree char *first = NULL;
    guint count = 0;

    for (const GList *name = changed; name != NULL; name = name->next) {
        g_autofree char *path = g_build_filename(plan->repository.checkout, name->data, NULL);
        const AjIndexEntry *entry = g_hash_table_lookup(index, name->data);
        const AjMount *mount = aj_layout_lookup(plan->layout, path);

        if (mount->kind != AJ_MOUNT_HOST && entry != NULL && aj_would_replace(path, entry))
            record_doubt(run, path, entry, report);
        else if (!aj_mount_is_writable_host(mount) &&
                 aj_path_beneath(path, plan->policy->context->project) == NULL &&
                 is_left_behind(path, entry, started) && count++ == 0)
            first = g_steal_pointer(&path);
    }
    if (count == 0)
        return;

    g_autofree char *more = count > 1 ? g_strdup_printf("(and %u more) ", count - 1) : g_strdup("");
    g_autofree char *what =
        g_strconcat(more,
                    "is outside the project, and has changed in git but not on disk; check git "
                    "status and git log --stat before you commit or push",
                    NULL);
    report.tell(first, what, report.data);
}

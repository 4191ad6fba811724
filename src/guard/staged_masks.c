#include "guard/staged_masks.h"

#include <fcntl.h>

#include "common/tree.h"

enum {
    MAX_FILE_BYTES = 16 << 20,
};

static gboolean was_written(const char *directory, const char *name, gint64 started)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    struct stat status;

    return lstat(path, &status) == 0 && aj_nanoseconds(&status.st_ctim) >= started;
}

gboolean aj_would_replace(const char *path, const AjIndexEntry *entry)
{
    g_autoptr(GString) real = aj_tree_read(AT_FDCWD, path, MAX_FILE_BYTES);

    if (real == NULL)
        return errno == EFBIG;

    g_autofree char *id = aj_git_blob_id(real->str, real->len, strlen(entry->id) / 2);
    return strcmp(id, entry->id) != 0;
}

static gboolean report_index(const AjMaskedCheckout *checkout, const char *git_directory,
                             AjReportFunc report)
{
    g_autoptr(GHashTable) tracked = aj_masked_checkout_read(checkout, git_directory);
    g_autoptr(GList) entries = g_hash_table_get_values(tracked);
    gboolean has_told = FALSE;

    for (const GList *each = entries; each != NULL; each = each->next) {
        const AjIndexEntry *entry = each->data;
        const AjIndexEntry *before =
            checkout->tracked == NULL ? NULL : g_hash_table_lookup(checkout->tracked, entry->name);
        g_autofree char *path = g_build_filename(checkout->path, entry->name, NULL);

        if ((before != NULL && strcmp(before->id, entry->id) == 0) ||
            !aj_would_replace(path, entry))
            continue;

        g_autofree char *what =
            g_strdup_printf("was masked, but git's index now has other content for it, which a "
                            "checkout would put in its place; to keep yours, run git %s on it",
                            before == NULL ? "rm --cached -f" : "add");
        report.tell(path, what, report.data);
        has_told = TRUE;
    }
    return has_told;
}

/* A commit needs no entry in the index, but it does need a new object. */
static void report_objects(const AjMaskedCheckout *checkout, const AjRepository *repository,
                           const AjRedacted *redacted, gint64 started, AjReportFunc report)
{
    gsize hash_length = aj_repository_hash_length(repository->git_directory);

    for (guint i = 0; i < checkout->masks->len; i++) {
        const AjMount *mask = checkout->masks->pdata[i];
        const GString *shown = aj_redacted_text(redacted, mask->path);
        const char *text = shown != NULL ? shown->str : mask->source;

        if (mask->is_directory)
            continue;

        g_autofree char *id = aj_git_blob_id(text, strlen(text), hash_length);
        g_autofree char *name = g_strdup_printf("objects/%.2s/%s", id, id + 2);
        g_autofree char *what = g_strdup_printf(
            "was masked, and git has stored its mask; before a checkout or a merge, look for that "
            "with git log --all --find-object=%.12s",
            id);

        if (was_written(repository->common_directory, name, started))
            report.tell(mask->path, what, report.data);
    }
}

void aj_staged_masks_report(const AjPlan *plan, const AjRedacted *redacted, gint64 started,
                            AjReportFunc report)
{
    for (guint i = 0; plan->git_masks != NULL && i < plan->git_masks->checkouts->len; i++) {
        const AjMaskedCheckout *checkout = plan->git_masks->checkouts->pdata[i];
        AjRepository repository;

        if (aj_masked_checkout_open(checkout, plan->files, &repository) &&
            !(was_written(repository.git_directory, "index", started) &&
              report_index(checkout, repository.git_directory, report)))
            report_objects(checkout, &repository, redacted, started, report);
        aj_repository_clear(&repository);
    }
}

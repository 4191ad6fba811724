#include "jail/old_copies.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/text.h"
#include "common/tree.h"
#include "protocol/parse_client.h"
#include "secrets/start.h"

enum {
    BACKUP_DEPTH = 2, /* Claude Code keeps those of ~/.claude.json in ~/.claude/backups. */
};

static void remove_backups(int parent, const char *path, const char *original, int depth)
{
    aj_autofd int directory = aj_tree_open(parent, path, O_PATH | O_DIRECTORY);
    g_autoptr(GPtrArray) names = directory < 0 ? NULL : aj_tree_list(directory);

    for (guint i = 0; names != NULL && i < names->len; i++) {
        const char *name = names->pdata[i];

        if (g_str_has_prefix(name, original) &&
            aj_text_matches("(?s)~|\\.(bak|backup|corrupted|orig|tmp)\\b.*",
                            name + strlen(original)))
            unlinkat(directory, name, 0);
        else if (depth > 0)
            remove_backups(directory, name, original, depth - 1);
    }
}

void aj_old_copy_remove_backups(const AjKeptHome *home, const char *stored)
{
    g_autofree char *directory = g_path_get_dirname(stored);

    remove_backups(home->directory, directory, strrchr(stored, '/') + 1, BACKUP_DEPTH);
}

static gboolean has_placeholder(const AjSecretTable *table, const char *placeholder)
{
    for (guint i = 0; i < table->entries->len; i++)
        if (strcmp(((AjSecretEntry *)table->entries->pdata[i])->secret.placeholder, placeholder) ==
            0)
            return TRUE;
    return FALSE;
}

gboolean aj_old_copy_redact(const AjKeptHome *home, const AjPlan *plan, const AjGrant *grant,
                            const AjSecretTable *known, const char *stored)
{
    g_autoptr(GString) old = aj_tree_read(home->directory, stored, AJ_MAX_REDACTED_BYTES);
    g_autoptr(AjSecretTable) found = aj_secret_table_new();

    /* The merge that follows replaces what cannot be read. */
    if (old == NULL)
        return TRUE;

    /* The jail could write the copy, so it gets a helper that has seen no other secrets. */
    aj_parse_stop();
    g_autoptr(GString) text = aj_redact_planned_file(plan, grant, old, found, NULL);
    aj_parse_stop();
    aj_parse_check(NULL);

    gboolean would_be_lost = text == NULL;
    for (guint i = 0; i < found->entries->len; i++)
        would_be_lost |= !has_placeholder(
            known, ((AjSecretEntry *)found->entries->pdata[i])->secret.placeholder);
    if (would_be_lost &&
        !aj_kept_copy_set_aside(
            home, stored,
            "may hold secrets in the jail that yours lacks, and no longer has their values"))
        return FALSE;
    return text == NULL ||
           aj_tree_replace(home->directory, stored, grant->place.status.st_mode & ACCESSPERMS,
                           aj_tree_fill_lazily, text);
}

#include "changes/journal.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"
#include "store/record.h"

enum {
    JOURNAL_FORMAT = 1,
};

static const AjRecordVersion versions[] = { { "(uuaayaay)", NULL } };

static const char name[] = "journal";

void aj_journal_free(AjJournal *journal)
{
    g_free(journal->temp_name);
    g_hash_table_unref(journal->cleared);
    g_ptr_array_unref(journal->heads);
    g_free(journal);
}

AjJournal *aj_journal_open(const char *directory, GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(GVariant) record = aj_record_load(directory, name, versions, &failure);

    if (record == NULL && failure->code != ENOENT) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }

    AjJournal *journal = g_new(AjJournal, 1);
    g_autoptr(GPtrArray) cleared = g_ptr_array_new();

    *journal = (AjJournal){ directory,
                            record != NULL,
                            g_random_int(),
                            NULL,
                            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                            g_ptr_array_new_with_free_func(g_free) };
    if (record != NULL) {
        g_variant_get_child(record, 1, "u", &journal->number);
        aj_record_unpack_paths(g_variant_get_child_value(record, 2), cleared);
        aj_record_unpack_paths(g_variant_get_child_value(record, 3), journal->heads);
    }
    for (guint i = 0; i < cleared->len; i++)
        g_hash_table_add(journal->cleared, cleared->pdata[i]);
    journal->temp_name = g_strdup_printf(AJ_JOURNAL_TEMP_PREFIX "%08x", journal->number);
    return journal;
}

gboolean aj_journal_exists(const char *directory)
{
    return aj_tree_has(directory, name);
}

gboolean aj_journal_save(const AjJournal *journal, GError **error)
{
    g_autofree gpointer *cleared = g_hash_table_get_keys_as_array(journal->cleared, NULL);
    GVariant *record = g_variant_new("(uu^aay@aay)", JOURNAL_FORMAT, journal->number, cleared,
                                     aj_record_pack_paths(journal->heads));

    return aj_record_save(journal->directory, name, record, error);
}

gboolean aj_journal_remove_temp_files(const AjJournal *journal, const GPtrArray *roots,
                                      GError **error)
{
    for (guint i = 0; i < roots->len; i++) {
        const char *root = roots->pdata[i];
        aj_autofd int top = aj_tree_open(AT_FDCWD, root, O_PATH | O_DIRECTORY);

        if (top < 0 ? errno != ENOENT && errno != ENOTDIR && errno != ELOOP
                    : !aj_tree_remove(top, journal->temp_name))
            return aj_fail_errno(error, "cannot remove %s/%s", root, journal->temp_name);
    }
    return TRUE;
}

gboolean aj_journal_remove(const AjJournal *journal, GError **error)
{
    g_autofree char *path = g_build_filename(journal->directory, name, NULL);

    return unlink(path) == 0 || aj_fail_errno(error, "cannot remove %s", path);
}

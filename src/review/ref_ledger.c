#include "review/ref_ledger.h"

#include <errno.h>

#include "store/record.h"

#define BASE "(ayaybbb)"
#define BASES "(ayba" BASE ")"

enum {
    REF_LEDGER_FORMAT = 1,
};

static const AjRecordVersion versions[] = { { "(ua" BASES ")", NULL } };

static void base_free(gpointer data)
{
    g_free(((AjRefBase *)data)->value);
    g_free(data);
}

static void bases_free(gpointer data)
{
    g_hash_table_unref(((AjRefBases *)data)->by_name);
    g_free(data);
}

AjRefBases *aj_ref_ledger_get(GHashTable *ledger, const char *git_directory)
{
    AjRefBases *bases = g_hash_table_lookup(ledger, git_directory);

    if (bases != NULL)
        return bases;
    bases = g_new(AjRefBases, 1);
    *bases =
        (AjRefBases){ g_hash_table_new_full(g_str_hash, g_str_equal, g_free, base_free), FALSE };
    g_hash_table_insert(ledger, g_strdup(git_directory), bases);
    return bases;
}

AjRefBase *aj_ref_bases_add(AjRefBases *bases, const char *name, const char *value)
{
    AjRefBase *base = g_new0(AjRefBase, 1);

    base->value = g_strdup(value);
    g_hash_table_replace(bases->by_name, g_strdup(name), base);
    return base;
}

static void unpack_bases(AjRefBases *bases, GVariantIter *refs)
{
    AjRefBase read = { 0 };
    const char *name;
    const char *value;

    while (g_variant_iter_next(refs, "(^&ay^&aybbb)", &name, &value, &read.has_file,
                               &read.is_contested, &read.is_deleted)) {
        read.value = *value == '\0' ? NULL : g_strdup(value);
        g_hash_table_replace(bases->by_name, g_strdup(name), g_memdup2(&read, sizeof read));
    }
}

static void unpack(GHashTable *ledger, GVariant *record)
{
    g_autoptr(GVariantIter) repositories = NULL;
    const char *git_directory;
    gboolean has_all_packed;
    GVariantIter *refs;

    g_variant_get(record, "(ua" BASES ")", NULL, &repositories);
    while (g_variant_iter_next(repositories, "(^&ayba" BASE ")", &git_directory, &has_all_packed,
                               &refs)) {
        AjRefBases *bases = aj_ref_ledger_get(ledger, git_directory);

        bases->has_all_packed = has_all_packed;
        unpack_bases(bases, refs);
        g_variant_iter_free(refs);
    }
}

GHashTable *aj_ref_ledger_load(const AjReview *review, GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_autoptr(GVariant) record = aj_record_load(review->directory, "refs", versions, &failure);

    if (record == NULL && failure->code != ENOENT) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }

    GHashTable *ledger = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, bases_free);
    if (record != NULL)
        unpack(ledger, record);
    return ledger;
}

static gboolean is_in_overlay(const AjChanges *changes, const char *directory, const char *name)
{
    const AjChange *change = aj_changes_find(changes, directory, name);

    return change != NULL && !change->is_synthetic;
}

static GVariant *pack_bases(const AjRefBases *bases, const AjChanges *changes,
                            const char *directory)
{
    gboolean has_packed = bases->has_all_packed && is_in_overlay(changes, directory, "packed-refs");
    GVariantBuilder refs;
    GHashTableIter each;
    gpointer name;
    gpointer data;

    g_variant_builder_init(&refs, G_VARIANT_TYPE("a" BASE));
    g_hash_table_iter_init(&each, bases->by_name);
    while (g_hash_table_iter_next(&each, &name, &data)) {
        const AjRefBase *base = data;
        gboolean has_file = base->has_file && is_in_overlay(changes, directory, name);

        if (has_packed || has_file || base->is_deleted)
            g_variant_builder_add(&refs, "(^ay^aybbb)", name,
                                  base->value != NULL ? base->value : "", has_file,
                                  base->is_contested, base->is_deleted);
    }
    return g_variant_new("(^ayba" BASE ")", directory, has_packed, &refs);
}

gboolean aj_ref_ledger_save(GHashTable *ledger, const AjReview *review, const AjChanges *changes,
                            GError **error)
{
    GVariantBuilder repositories;
    GHashTableIter each;
    gpointer directory;
    gpointer bases;

    if (g_hash_table_size(ledger) == 0)
        return TRUE;
    g_variant_builder_init(&repositories, G_VARIANT_TYPE("a" BASES));
    g_hash_table_iter_init(&each, ledger);
    while (g_hash_table_iter_next(&each, &directory, &bases))
        g_variant_builder_add_value(&repositories, pack_bases(bases, changes, directory));
    return aj_record_save(review->directory, "refs",
                          g_variant_new("(ua" BASES ")", REF_LEDGER_FORMAT, &repositories), error);
}

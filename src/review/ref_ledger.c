#include "review/ref_ledger.h"

#include <errno.h>

#include "store/record.h"

#define NOTE "(ayaybbb)"
#define BOOK "(ayba" NOTE ")"

enum {
    REF_LEDGER_FORMAT = 1,
};

static const AjRecordVersion versions[] = { { "(ua" BOOK ")", NULL } };

static void note_free(gpointer data)
{
    g_free(((AjRefNote *)data)->base);
    g_free(data);
}

static void book_free(gpointer data)
{
    g_hash_table_unref(((AjRefBook *)data)->notes);
    g_free(data);
}

AjRefBook *aj_ref_ledger_open_book(GHashTable *ledger, const char *git_directory)
{
    AjRefBook *book = g_hash_table_lookup(ledger, git_directory);

    if (book != NULL)
        return book;
    book = g_new(AjRefBook, 1);
    *book = (AjRefBook){ g_hash_table_new_full(g_str_hash, g_str_equal, g_free, note_free), FALSE };
    g_hash_table_insert(ledger, g_strdup(git_directory), book);
    return book;
}

AjRefNote *aj_ref_book_add(AjRefBook *book, const char *name, const char *base)
{
    AjRefNote *note = g_new0(AjRefNote, 1);

    note->base = g_strdup(base);
    g_hash_table_replace(book->notes, g_strdup(name), note);
    return note;
}

static void unpack_notes(AjRefBook *book, GVariantIter *notes)
{
    AjRefNote read = { 0 };
    const char *name;
    const char *base;

    while (g_variant_iter_next(notes, "(^&ay^&aybbb)", &name, &base, &read.is_held,
                               &read.is_contested, &read.is_deleted)) {
        AjRefNote *note = aj_ref_book_add(book, name, *base == '\0' ? NULL : base);

        read.base = note->base;
        *note = read;
    }
}

static void unpack(GHashTable *ledger, GVariant *record)
{
    g_autoptr(GVariantIter) books = NULL;
    const char *git_directory;
    gboolean knows_packed;
    GVariantIter *notes;

    g_variant_get(record, "(ua" BOOK ")", NULL, &books);
    while (g_variant_iter_next(books, "(^&ayba" NOTE ")", &git_directory, &knows_packed, &notes)) {
        AjRefBook *book = aj_ref_ledger_open_book(ledger, git_directory);

        book->knows_packed = knows_packed;
        unpack_notes(book, notes);
        g_variant_iter_free(notes);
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

    GHashTable *ledger = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, book_free);
    if (record != NULL)
        unpack(ledger, record);
    return ledger;
}

static gboolean is_in_overlay(const AjChanges *changes, const char *directory, const char *name)
{
    const AjChange *change = aj_changes_find(changes, directory, name);

    return change != NULL && !change->is_absent;
}

static GVariant *pack_book(const AjRefBook *book, const AjChanges *changes, const char *directory)
{
    gboolean has_packed = book->knows_packed && is_in_overlay(changes, directory, "packed-refs");
    GVariantBuilder notes;
    GHashTableIter each;
    gpointer name;
    gpointer value;

    g_variant_builder_init(&notes, G_VARIANT_TYPE("a" NOTE));
    g_hash_table_iter_init(&each, book->notes);
    while (g_hash_table_iter_next(&each, &name, &value)) {
        const AjRefNote *note = value;
        gboolean is_held = note->is_held && is_in_overlay(changes, directory, name);

        if (has_packed || is_held || note->is_deleted)
            g_variant_builder_add(&notes, "(^ay^aybbb)", name, note->base != NULL ? note->base : "",
                                  is_held, note->is_contested, note->is_deleted);
    }
    return g_variant_new("(^ayba" NOTE ")", directory, has_packed, &notes);
}

gboolean aj_ref_ledger_save(GHashTable *ledger, const AjChanges *changes, GError **error)
{
    GVariantBuilder books;
    GHashTableIter each;
    gpointer directory;
    gpointer book;

    if (g_hash_table_size(ledger) == 0)
        return TRUE;
    g_variant_builder_init(&books, G_VARIANT_TYPE("a" BOOK));
    g_hash_table_iter_init(&each, ledger);
    while (g_hash_table_iter_next(&each, &directory, &book))
        g_variant_builder_add_value(&books, pack_book(book, changes, directory));
    return aj_record_save(changes->review->directory, "refs",
                          g_variant_new("(ua" BOOK ")", REF_LEDGER_FORMAT, &books), error);
}

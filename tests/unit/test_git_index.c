#include "support.h"

#include <fcntl.h>
#include <unistd.h>

#include "git/index.h"
#include "git/tracked.h"

enum {
    SHA1 = 20,
    SHA256 = 32,
    EXTENDED = 0x4000,
    INTENT_TO_ADD = 0x2000,
};

/* What an index is made from. All of its entries are alike but for their names. */
typedef struct {
    guint version;
    guint hash_length;
    const char *names; /* with spaces between */
    guint32 mode;
    guint16 flags;
    guint16 more_flags;
    char id;               /* each byte of the object's */
    char status;           /* each byte of the cached file status */
    char extension_byte;   /* the extension holds a hash of these */
    const char *extension; /* its signature, or NULL */
} Recipe;

static const Recipe plain = { 2, SHA1, ".env a/b a/c", .mode = 0100644, .id = 1 };

static void put_bytes(GString *bytes, char byte, gsize count)
{
    while (count-- > 0)
        g_string_append_c(bytes, byte);
}

static void put_number(GString *bytes, guint32 number, int length)
{
    while (length-- > 0)
        g_string_append_c(bytes, (char)(number >> 8 * length));
}

static void put_entry(GString *bytes, const Recipe *recipe, const char *name, const char *previous)
{
    gsize start = bytes->len;

    put_bytes(bytes, recipe->status, 24);
    put_number(bytes, recipe->mode, 4);
    put_bytes(bytes, recipe->status, 12);
    put_bytes(bytes, recipe->id, recipe->hash_length);
    put_number(bytes,
               recipe->flags | (recipe->more_flags != 0 ? EXTENDED : 0) | MIN(strlen(name), 0xfff),
               2);
    put_number(bytes, recipe->more_flags, recipe->more_flags != 0 ? 2 : 0);

    if (recipe->version == 4) {
        for (; *name != '\0' && *name == *previous; previous++)
            name++;

        gsize dropped = strlen(previous);
        if (dropped > 0x7f)
            put_number(bytes, 0x80 | ((dropped >> 7) - 1), 1);
        put_number(bytes, dropped & 0x7f, 1);
    }
    g_string_append(bytes, name);
    put_bytes(bytes, 0, recipe->version == 4 ? 1 : 8 - (bytes->len - start) % 8);
}

static GString *build(const Recipe *recipe)
{
    g_auto(GStrv) names = g_strsplit(recipe->names, " ", -1);
    GString *bytes = g_string_new("DIRC");

    put_number(bytes, recipe->version, 4);
    put_number(bytes, g_strv_length(names), 4);
    for (gsize i = 0; names[i] != NULL; i++)
        put_entry(bytes, recipe, names[i], i == 0 ? "" : names[i - 1]);
    if (recipe->extension != NULL) {
        g_string_append(bytes, recipe->extension);
        put_number(bytes, recipe->hash_length, 4);
        put_bytes(bytes, recipe->extension_byte, recipe->hash_length);
    }
    put_bytes(bytes, 0, recipe->hash_length); /* as with index.skipHash */
    return bytes;
}

static void write_bytes(const char *path, const char *bytes, gsize length)
{
    assert_true(g_file_set_contents_full(path, bytes, (gssize)length, G_FILE_SET_CONTENTS_NONE,
                                         0600, NULL));
}

static void write_index(const char *path, const Recipe *recipe)
{
    g_autoptr(GString) bytes = build(recipe);

    write_bytes(path, bytes->str, bytes->len);
}

static char *read_digest(gsize hash_length)
{
    return aj_index_read_digest(open("index", O_RDONLY | O_CLOEXEC), hash_length);
}

static gboolean stage_the_same(const Recipe *a, const Recipe *b)
{
    write_index("index", a);
    g_autofree char *first = read_digest(a->hash_length);
    write_index("index", b);
    g_autofree char *second = read_digest(b->hash_length);

    expect(first != NULL && second != NULL, "a sound index has no digest");
    return strcmp(first, second) == 0;
}

static gboolean tracks(const AjRepository *repository, const char *path)
{
    g_autoptr(GHashTable) entries =
        aj_index_find(repository->git_directory, (const char *const[]){ path, NULL });

    return g_hash_table_contains(entries, path);
}

static void expect_names(const Recipe *recipe)
{
    g_auto(GStrv) names = g_strsplit(recipe->names, " ", -1);

    write_index("index", recipe);

    g_auto(GStrv) found =
        aj_index_read_names(open("index", O_RDONLY | O_CLOEXEC), recipe->hash_length);
    expect(found != NULL && g_strv_equal((const char *const *)found, (const char *const *)names),
           "version %u with ids of %u bytes is misread", recipe->version, recipe->hash_length);
}

/* The names need each amount of padding, and one needs two bytes to be dropped in version 4. */
TEST(names_are_read_in_every_format)
{
    g_autofree char *longest = g_strnfill(300, 'c');
    g_autofree char *names =
        g_strconcat("a ab a/b a/bc a/bcd a/bcde a/bd/ef a/bd/efg b/", longest, " b/d e", NULL);
    Recipe recipe = plain;

    recipe.names = names;
    for (recipe.version = 2; recipe.version <= 4; recipe.version++) {
        for (recipe.hash_length = SHA1; recipe.hash_length <= SHA256;
             recipe.hash_length += SHA256 - SHA1) {
            recipe.more_flags = 0;
            expect_names(&recipe);
            recipe.more_flags = INTENT_TO_ADD;
            if (recipe.version > 2)
                expect_names(&recipe);
        }
    }
    expect_names(&(Recipe){ 2, SHA1, .names = "" });
}

TEST(the_digest_is_blind_to_caches_and_format)
{
    Recipe others[] = { plain, plain, plain };

    others[0].status = 7;
    others[1].version = 4;
    others[2].extension = "TREE";
    for (gsize i = 0; i < G_N_ELEMENTS(others); i++)
        expect(stage_the_same(&plain, &others[i]), "row %zu changes the digest", i);
}

TEST(the_digest_sees_all_that_is_staged)
{
    Recipe others[] = { plain, plain, plain, plain, plain, plain };

    others[0].names = ".env a/b a/d";
    others[1].mode = 0100755;
    others[2].id = 2;
    others[3].flags = 0x1000; /* a stage of a merge */
    others[4].version = 3;
    others[4].more_flags = INTENT_TO_ADD;
    others[5].extension = "link";
    for (gsize i = 0; i < G_N_ELEMENTS(others); i++)
        expect(!stage_the_same(&plain, &others[i]), "row %zu leaves the digest", i);
}

/* Reviews store digests, so an upgrade must not change them. */
TEST(the_digest_is_stable)
{
    Recipe recipe = plain;

    recipe.extension = "link";
    write_index("index", &recipe);

    g_autofree char *digest = read_digest(SHA1);
    assert_string_equal(digest, "0b422a69c2ba599e2ecdd97dcdad7d08");
}

TEST(what_is_malformed_has_no_digest)
{
    g_autoptr(GString) bytes = build(&plain);
    g_autofree char *too_long = g_strnfill(PATH_MAX + 1, 'a');

    assert_null(read_digest(SHA1));
    /* The last entry's padding, and the checksum, say nothing. */
    for (gsize length = 0; length < bytes->len - SHA1 - 6; length++) {
        write_bytes("index", bytes->str, length);
        expect(read_digest(SHA1) == NULL, "its first %zu bytes have a digest", length);
    }
    write_bytes("index", g_string_overwrite(bytes, 0, "CRID")->str, bytes->len);
    assert_null(read_digest(SHA1));
    write_index("index", &(Recipe){ 2, SHA1, .names = too_long });
    assert_null(read_digest(SHA1));
}

TEST(only_a_whole_name_is_tracked)
{
    AjRepository repository = { scratch, scratch, scratch, TRUE };
    Recipe recipe = plain;

    assert_false(tracks(&repository, ".env"));
    write_index("index", &recipe);
    assert_true(tracks(&repository, ".env"));
    assert_true(tracks(&repository, "a/c"));
    assert_false(tracks(&repository, "a"));
    assert_false(tracks(&repository, "z"));

    recipe.hash_length = SHA256;
    write_index("index", &recipe);
    make_file("config", "[extensions]\n\tobjectFormat = sha256\n");
    assert_true(tracks(&repository, "a/c"));
}

/* Only the start of an index is read at first. */
TEST(a_name_at_the_end_of_a_large_index_is_tracked)
{
    AjRepository repository = { scratch, scratch, scratch, TRUE };
    g_autoptr(GString) names = g_string_new(NULL);

    for (int i = 0; i < 3000; i++)
        g_string_append_printf(names, "a/%04d ", i);
    write_index("index", &(Recipe){ 2, SHA1, .names = g_string_append(names, "web/.env")->str });
    assert_true(tracks(&repository, "web/.env"));
    assert_false(tracks(&repository, "web/.en"));
}

TEST(a_split_index_has_only_the_part_that_it_names)
{
    AjRepository repository = { scratch, scratch, scratch, TRUE };

    write_index("index", &(Recipe){ 2, SHA1, "new", .extension = "link", .extension_byte = 0x11 });
    write_index("sharedindex.1111111111111111111111111111111111111111", &plain);
    write_index("sharedindex.2222222222222222222222222222222222222222",
                &(Recipe){ 2, SHA1, .names = "stale" });
    assert_true(tracks(&repository, "new"));
    assert_true(tracks(&repository, ".env"));
    assert_false(tracks(&repository, "stale"));
}

TEST(tracked_directories_are_found_across_windows)
{
    g_autoptr(GString) names = g_string_new("a.b/c a/b/c/d a/e");

    for (int i = 0; i < 9000; i++)
        g_string_append_printf(names, " many/%04d/file", i);
    g_string_append(names, " sparse/ top");
    for (guint version = 2; version <= 4; version++) {
        g_autoptr(GString) bytes = build(&(Recipe){ version, SHA1, .names = names->str });

        write_bytes("index", bytes->str, bytes->len);
        g_autoptr(GHashTable) found = aj_tracked_directories(scratch, "top");
        assert_int_equal(g_hash_table_size(found), 9007);
        assert_true(g_hash_table_contains(found, "a/b") && g_hash_table_contains(found, "top"));
        assert_true(g_hash_table_contains(found, "many/8999"));

        assert_int_equal(truncate("index", (off_t)bytes->len - 200), 0);
        assert_null(aj_tracked_directories(scratch, "top"));
    }
}

static gboolean is_safe(const GString *bytes)
{
    write_bytes("index", bytes->str, bytes->len);
    return aj_index_is_safe(open("index", O_RDONLY | O_CLOEXEC), SHA1);
}

TEST(a_name_that_leads_out_of_the_checkout_is_unsafe)
{
    static const char *const names[] = { "a.git/..b c/", "/a",     "../a",
                                         "a/../b",       "a/.GIT", ".gia .git/a" };

    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autoptr(GString) bytes = build(&(Recipe){ 4, SHA1, .names = names[i] });

        expect(is_safe(bytes) == (i == 0), "%s is misjudged", names[i]);
    }
}

/* With these, git would find entries where a reader that goes from one to the next finds none. */
TEST(a_false_length_or_offset_is_unsafe)
{
    g_autoptr(GString) bytes = build(&plain);
    gsize end = bytes->len - SHA1;

    g_string_append(g_string_truncate(bytes, end), "IEOT");
    put_number(bytes, 12, 4);
    put_number(bytes, 1, 4);
    put_number(bytes, 12, 4);
    put_number(bytes, 3, 4);
    g_string_append(bytes, "EOIE");
    put_number(bytes, 4 + SHA1, 4);
    put_number(bytes, end, 4);
    put_bytes(bytes, 0, 2 * (gsize)SHA1);

    /* The first name's length, the block's offset and count, and the extensions' offset. */
    const gsize places[] = { 12 + 40 + SHA1 + 1, end + 15, end + 19, end + 31 };
    for (gsize i = 0; i < G_N_ELEMENTS(places); i++) {
        assert_true(is_safe(bytes));
        bytes->str[places[i]]++;
        expect(!is_safe(bytes), "row %zu passes", i);
        bytes->str[places[i]]--;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(names_are_read_in_every_format),
        scratch_test(the_digest_is_blind_to_caches_and_format),
        scratch_test(the_digest_sees_all_that_is_staged),
        scratch_test(the_digest_is_stable),
        scratch_test(what_is_malformed_has_no_digest),
        scratch_test(only_a_whole_name_is_tracked),
        scratch_test(a_name_at_the_end_of_a_large_index_is_tracked),
        scratch_test(a_split_index_has_only_the_part_that_it_names),
        scratch_test(tracked_directories_are_found_across_windows),
        scratch_test(a_name_that_leads_out_of_the_checkout_is_unsafe),
        scratch_test(a_false_length_or_offset_is_unsafe),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

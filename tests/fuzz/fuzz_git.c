/* The files of git that a jail can write. The first byte chooses which. */
#include "fuzz.h"
#include "git/config.h"
#include "git/ignore.h"
#include "git/index.h"
#include "git/merge.h"
#include "git/refs.h"
#include "git/remotes.h"
#include "protocol/parse_client.h"

#define PROJECT "/home/ada/shop"

enum {
    MAX_EDITS = 8,
};

static gboolean are_same(char **values, char **others)
{
    return values == NULL || others == NULL
               ? values == others
               : g_strv_equal((const char *const *)values, (const char *const *)others);
}

static void check_edit(GString *text, const char *key, char **values)
{
    g_autoptr(GHashTable) before = aj_git_config_parse(text);

    aj_git_config_set(text, key, values);

    g_autoptr(GHashTable) after = aj_git_config_parse(text);
    require(after != NULL);
    require(are_same(g_hash_table_lookup(after, key), values));

    g_autoptr(GPtrArray) changed = aj_git_config_diff(before, after);
    require(changed->len == 0 || (changed->len == 1 && strcmp(changed->pdata[0], key) == 0));
}

/* Makes one config like another, a key at a time. */
static void fuzz_edits(AjBytes input)
{
    g_autoptr(GString) text = string_of(take_part(&input));
    g_autoptr(GString) model = string_of(input);
    g_autoptr(GHashTable) had = aj_git_config_parse(text);
    g_autoptr(GHashTable) wanted = aj_git_config_parse(model);
    g_autoptr(GPtrArray) keys = had && wanted ? aj_git_config_diff(had, wanted) : NULL;

    for (guint i = 0; keys != NULL && i < MIN(keys->len, MAX_EDITS); i++)
        check_edit(text, keys->pdata[i], g_hash_table_lookup(wanted, keys->pdata[i]));
}

static void fuzz_merge(AjBytes input)
{
    g_autoptr(GString) host = string_of(take_part(&input));
    g_autoptr(GString) jail = string_of(input);
    g_autoptr(GHashTable) before = aj_git_config_parse(host);
    const AjGitConfigFile file = { PROJECT "/.git/config", PROJECT, TRUE };
    g_autoptr(GString) dropped = aj_git_merge(host, jail, NULL, file.path, PROJECT);

    if (dropped == NULL)
        return;

    g_autoptr(GHashTable) after = aj_git_config_parse(host);
    require(after != NULL);

    g_autoptr(GPtrArray) keys = aj_git_config_diff(before, after);
    for (guint i = 0; i < keys->len; i++) {
        const char *key = keys->pdata[i];
        char **values = g_hash_table_lookup(after, key);
        g_autofree char *former = aj_git_former_url_key(key);

        /* A URL of the user's stays, goes, or is disabled. It never becomes another. */
        if (former != NULL && g_hash_table_contains(before, key) &&
            !aj_git_url_is_disabled(g_hash_table_lookup(before, key)))
            require(values == NULL || aj_git_url_is_disabled(values));
        require(aj_git_remotes_cover(key) || aj_git_key_is_record(key) ||
                aj_git_setting_is_inert(&file, key, values));
    }
}

static void fuzz_stripping(AjBytes input)
{
    g_autoptr(GString) earlier = string_of(take_part(&input));
    g_autoptr(GString) text = string_of(input);
    g_autoptr(GString) removed =
        aj_git_strip_unsafe(text, earlier, PROJECT "/.git/config", PROJECT);

    if (removed == NULL)
        return;

    g_autoptr(GString) left = aj_git_strip_unsafe(text, earlier, PROJECT "/.git/config", PROJECT);
    require(left != NULL && left->len == 0);
}

static void fuzz_index(AjBytes input, gsize hash_length)
{
    g_auto(GStrv) names = aj_index_read_names(file_of(input), hash_length);

    g_strfreev(aj_index_read_entries(file_of(input), -1, hash_length));
    g_strfreev(aj_index_read_entries(file_of(input), file_of(input), hash_length));
    aj_index_is_safe(file_of(input), hash_length);
    g_free(aj_index_read_digest(file_of(input), hash_length));
    g_ptr_array_unref(
        aj_index_find_unchanged(file_of(input), hash_length, &(AjIndexQuery){ "a", 0, 0 }, 1));
    g_strfreev(aj_parse(AJ_PARSE_INDEX_DIRECTORIES, input.data, input.length,
                        (const char *[]){ hash_length == 32 ? "32" : "20", "a", "", NULL }));
    for (char **name = names; name != NULL && *name != NULL; name++)
        require(strlen(*name) <= PATH_MAX);
}

/* The files are HEAD, one loose ref and packed-refs. */
static GString *read_ref_file(const char *path, gconstpointer files)
{
    static const char *const paths[] = { "/git/HEAD", "/git/refs/heads/main", "/git/packed-refs" };
    AjBytes rest = *(const AjBytes *)files;

    require(g_str_has_prefix(path, "/git/") && strstr(path, "..") == NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(paths); i++) {
        AjBytes content = take_part(&rest);

        if (strcmp(path, paths[i]) == 0)
            return string_of(content);
    }
    return NULL;
}

/* One ref goes and one comes, and no other changes. */
static void check_packed_edit(AjBytes input, GHashTable *before)
{
    g_autoptr(GString) text = read_ref_file("/git/packed-refs", &input);
    g_autoptr(GHashTable) edits = g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *id = g_strnfill(40, 'a');
    g_autoptr(GList) names = g_hash_table_get_keys(before);

    if (names == NULL)
        return;
    g_hash_table_insert(edits, names->data, NULL);
    g_hash_table_insert(edits, "refs/tags/new", id);

    g_autoptr(GString) edited = aj_refs_edit_packed(text, edits);
    g_autoptr(GHashTable) after = aj_refs_parse_packed(edited);
    require(g_strcmp0(g_hash_table_lookup(after, "refs/tags/new"), id) == 0);
    for (const GList *name = names; name != NULL; name = name->next) {
        GHashTable *source = g_hash_table_contains(edits, name->data) ? edits : before;

        require(g_strcmp0(g_hash_table_lookup(after, name->data),
                          g_hash_table_lookup(source, name->data)) == 0);
    }
}

static void fuzz_refs(AjBytes input)
{
    g_autoptr(AjRefs) refs = aj_refs_new("/git", "/git", read_ref_file, &input);
    g_autoptr(GList) ids = g_hash_table_get_values(aj_refs_packed(refs));

    g_free(aj_refs_describe_head(refs));
    g_strfreev(aj_parse(AJ_PARSE_REFLOG, input.data, input.length, NULL));
    for (const GList *id = ids; id != NULL; id = id->next)
        require(aj_git_is_object_id(id->data));
    check_packed_edit(input, aj_refs_packed(refs));
}

static void fuzz_reftable(AjBytes input)
{
    g_auto(GStrv) pairs = aj_parse(AJ_PARSE_REFTABLE, input.data, input.length, NULL);

    require(pairs == NULL || g_strv_length(pairs) % 2 == 0);
}

static void fuzz_ignore(AjBytes input)
{
    g_autoptr(GString) rules = string_of(take_part(&input));
    g_autofree char *file = take_text(&input);
    g_autofree char *directory = g_strconcat(file, "/", NULL);
    GPtrArray paths = { (gpointer[]){ file, directory }, 2 };
    g_autofree guint8 *verdicts = aj_ignore_judge_all(rules, &paths);

    /* Every pattern for files is one for directories too. */
    require(g_str_has_suffix(file, "/") || verdicts[0] == AJ_IGNORE_UNSAID ||
            verdicts[1] != AJ_IGNORE_UNSAID);
}

void fuzz(AjBytes input)
{
    guint reader = aj_bytes_take_number(&input, 1);

    if (reader == 'e')
        fuzz_edits(input);
    else if (reader == 'm')
        fuzz_merge(input);
    else if (reader == 'c')
        fuzz_stripping(input);
    else if (reader == 'x' || reader == 'X')
        fuzz_index(input, reader == 'x' ? 20 : 32);
    else if (reader == 'r')
        fuzz_refs(input);
    else if (reader == 't')
        fuzz_reftable(input);
    else if (reader == 'i')
        fuzz_ignore(input);
}

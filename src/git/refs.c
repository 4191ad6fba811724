#include "git/refs.h"

#include <fcntl.h>

#include "common/text.h"
#include "common/tree.h"
#include "git/config.h"
#include "protocol/parse_client.h"

enum {
    LONGEST_VALUE = 1024,
    LONGEST_SHOWN_BRANCH = 120,
    MAX_TABLES = 1000,
};

struct AjRefs {
    const char *git_directory;
    const char *common_directory;
    AjGitRead read;
    gconstpointer data;
    GHashTable *packed;
    GHashTable *tabled;
    gboolean has_read_tables;
    gboolean lacks_tables;
};

static GString *read_from_host(const char *path, gconstpointer unused)
{
    (void)unused;
    return aj_tree_read(AT_FDCWD, path, AJ_REFS_MAX_BYTES);
}

AjRefs *aj_refs_new(const char *git_directory, const char *common_directory, AjGitRead read,
                    gconstpointer data)
{
    AjRefs refs = { git_directory, common_directory, read != NULL ? read : read_from_host,
                    .data = data };

    return g_memdup2(&refs, sizeof refs);
}

void aj_refs_free(AjRefs *refs)
{
    g_clear_pointer(&refs->packed, g_hash_table_unref);
    g_clear_pointer(&refs->tabled, g_hash_table_unref);
    g_free(refs);
}

static GString *read_file(const AjRefs *refs, const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);

    return refs->read(path, refs->data);
}

gboolean aj_git_is_ref_name(const char *name)
{
    return strlen(name) <= LONGEST_VALUE &&
           aj_text_matches("(?!.*\\.\\.)refs(/(?!\\.)[^\\x00-\\x20\\x7f/]++(?<!\\.lock))++", name);
}

char *aj_refs_parse_loose(const GString *text)
{
    const char *value = text->str + (g_str_has_prefix(text->str, "ref:") ? strlen("ref:") : 0);

    return g_strstrip(g_strndup(value, LONGEST_VALUE));
}

GHashTable *aj_refs_parse_packed(const GString *text)
{
    GHashTable *packed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_auto(GStrv) refs = text == NULL || text->len == 0
                             ? NULL
                             : aj_parse(AJ_PARSE_PACKED, text->str, text->len, NULL);

    for (char **pair = refs; pair != NULL && *pair != NULL; pair += 2) {
        if (!aj_git_is_object_id(pair[1])) {
            aj_parse_reject();
            break;
        }
        g_hash_table_replace(packed, g_strdup(pair[0]), g_strdup(pair[1]));
    }
    return packed;
}

GString *aj_refs_edit_packed(const GString *text, GHashTable *edits)
{
    g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(edits), (GCompareFunc)strcmp);
    g_autoptr(GPtrArray) arguments = g_ptr_array_new_null_terminated(0, NULL, TRUE);

    for (const GList *name = names; name != NULL; name = name->next) {
        char *id = g_hash_table_lookup(edits, name->data);

        g_ptr_array_add(arguments, name->data);
        g_ptr_array_add(arguments, id != NULL ? id : "");
    }

    g_autofree char *edited = aj_parse_one(AJ_PARSE_PACKED_EDIT, text->str, text->len,
                                           (const char *const *)arguments->pdata);
    /* Every text can be edited, so the lack of an answer is a failure. */
    if (edited == NULL)
        aj_parse_reject();
    return edited == NULL ? NULL : g_string_new(edited);
}

GHashTable *aj_refs_packed(AjRefs *refs)
{
    if (refs->packed == NULL) {
        g_autoptr(GString) text = read_file(refs, refs->common_directory, "packed-refs");

        refs->packed = aj_refs_parse_packed(text);
    }
    return refs->packed;
}

/* Adds the refs of one stack of tables, in which the later table wins. */
static void add_tables(AjRefs *refs, const char *git_directory)
{
    g_autofree char *directory = g_build_filename(git_directory, "reftable", NULL);
    g_autoptr(GString) list = read_file(refs, directory, "tables.list");
    g_auto(GStrv) names = g_strsplit(list == NULL ? "" : list->str, "\n", MAX_TABLES);

    for (char **name = names; *name != NULL; name++) {
        g_autoptr(GString) table =
            aj_text_matches("[-\\w]+\\.\\w+", *name) ? read_file(refs, directory, *name) : NULL;
        g_auto(GStrv) pairs =
            table == NULL ? NULL : aj_parse(AJ_PARSE_REFTABLE, table->str, table->len, NULL);

        refs->lacks_tables |= pairs == NULL && **name != '\0';
        for (char **pair = pairs; pair != NULL && pair[0] != NULL && pair[1] != NULL; pair += 2)
            if (*pair[1] == '\0')
                g_hash_table_remove(refs->tabled, pair[0]);
            else
                g_hash_table_replace(refs->tabled, g_strdup(pair[0]), g_strdup(pair[1]));
    }
}

GHashTable *aj_refs_tabled(AjRefs *refs)
{
    if (refs->has_read_tables)
        return refs->tabled;
    refs->has_read_tables = TRUE;

    /* As for git, the settings decide. Otherwise a stray table could hide the real refs. */
    g_autoptr(GString) list = read_file(refs, refs->common_directory, "reftable/tables.list");
    g_autoptr(GString) text =
        list == NULL ? NULL : read_file(refs, refs->common_directory, "config");
    g_autoptr(GHashTable) config = text == NULL ? NULL : aj_git_config_parse(text);

    if (config == NULL ||
        g_strcmp0(aj_git_config_get(config, "extensions.refstorage"), "reftable") != 0)
        return NULL;
    refs->tabled = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    add_tables(refs, refs->common_directory);
    if (strcmp(refs->git_directory, refs->common_directory) != 0)
        add_tables(refs, refs->git_directory);
    return refs->tabled;
}

gboolean aj_refs_lack_tables(const AjRefs *refs)
{
    return refs->lacks_tables;
}

char *aj_refs_read(AjRefs *refs, const char *name)
{
    gboolean is_head = strcmp(name, "HEAD") == 0;

    if (strstr(name, "..") != NULL || !aj_text_matches("(?s)refs/.*|(worktrees/[^/]+/)?HEAD", name))
        return NULL;
    if (aj_refs_tabled(refs) != NULL)
        return g_strdup(g_hash_table_lookup(refs->tabled, name));

    g_autoptr(GString) text =
        read_file(refs, is_head ? refs->git_directory : refs->common_directory, name);
    return text != NULL ? aj_refs_parse_loose(text)
                        : g_strdup(g_hash_table_lookup(aj_refs_packed(refs), name));
}

/* A jail could make HEAD huge, to slow whoever asks for the branch. */
static GString *read_short_head(const char *path, gconstpointer unused)
{
    return g_str_has_suffix(path, "/HEAD") ? aj_tree_read(AT_FDCWD, path, LONGEST_VALUE)
                                           : read_from_host(path, unused);
}

char *aj_refs_name_branch(const AjRepository *repository)
{
    static const char heads[] = "refs/heads/";

    if (repository->git_directory == NULL || !repository->is_vouched_for)
        return NULL;

    g_autoptr(AjRefs) refs =
        aj_refs_new(repository->git_directory, repository->common_directory, read_short_head, NULL);
    g_autofree char *head = aj_refs_read(refs, "HEAD");
    return head != NULL && g_str_has_prefix(head, heads) && aj_git_is_ref_name(head)
               ? aj_text_escape_short(head + strlen(heads), LONGEST_SHOWN_BRANCH)
               : NULL;
}

char *aj_refs_describe_head(AjRefs *refs)
{
    g_autofree char *head = aj_refs_read(refs, "HEAD");
    g_autofree char *id = head == NULL ? NULL : aj_refs_read(refs, head);
    g_autoptr(GString) tables = read_file(refs, refs->git_directory, "reftable/tables.list");

    /* Reftables are not merged, so any change to the list of tables counts as a moved HEAD. */
    if (tables != NULL)
        return g_strdup_printf("reftable state %08x", g_string_hash(tables));
    if (id != NULL)
        return g_strdup_printf("%s at %s", head, id);
    return g_strdup(head != NULL ? head : "nothing");
}

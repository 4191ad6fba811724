#include "git/refs.h"

#include <fcntl.h>

#include "common/text.h"
#include "common/tree.h"
#include "protocol/parse_client.h"

enum {
    LONGEST_VALUE = 1024,
};

struct AjRefs {
    const char *git_directory;
    const char *common_directory;
    AjGitRead read;
    gconstpointer data;
    GHashTable *packed;
};

static GString *read_from_host(const char *path, gconstpointer unused)
{
    (void)unused;
    return aj_tree_read(AT_FDCWD, path, AJ_REFS_MAX_BYTES);
}

AjRefs *aj_refs_new(const char *git_directory, const char *common_directory, AjGitRead read,
                    gconstpointer data)
{
    AjRefs refs = { git_directory, common_directory, read != NULL ? read : read_from_host, data,
                    NULL };

    return g_memdup2(&refs, sizeof refs);
}

void aj_refs_free(AjRefs *refs)
{
    g_clear_pointer(&refs->packed, g_hash_table_unref);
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

char *aj_refs_read(AjRefs *refs, const char *name)
{
    gboolean is_head = strcmp(name, "HEAD") == 0;

    if (strstr(name, "..") != NULL || !aj_text_matches("(?s)refs/.*|(worktrees/[^/]+/)?HEAD", name))
        return NULL;

    g_autoptr(GString) text =
        read_file(refs, is_head ? refs->git_directory : refs->common_directory, name);
    return text != NULL ? aj_refs_parse_loose(text)
                        : g_strdup(g_hash_table_lookup(aj_refs_packed(refs), name));
}

char *aj_refs_describe_head(AjRefs *refs)
{
    g_autofree char *head = aj_refs_read(refs, "HEAD");
    g_autofree char *id = head == NULL ? NULL : aj_refs_read(refs, head);
    g_autoptr(GString) tables = read_file(refs, refs->git_directory, "reftable/tables.list");

    /* We do not read reftables, so any change to the list of tables counts as a moved HEAD. */
    if (tables != NULL)
        return g_strdup_printf("reftable state %08x", g_string_hash(tables));
    if (id != NULL)
        return g_strdup_printf("%s at %s", head, id);
    return g_strdup(head != NULL ? head : "nothing");
}

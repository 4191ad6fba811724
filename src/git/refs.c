#include "git/refs.h"

#include <fcntl.h>

#include "common/tree.h"

enum {
    MAX_BYTES = 256 << 20,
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
    return aj_tree_read(AT_FDCWD, path, MAX_BYTES);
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

gboolean aj_git_is_object_id(const char *text)
{
    gsize length = text == NULL ? 0 : strspn(text, "0123456789abcdefABCDEF");

    return (length == 40 || length == 64) && text[length] == '\0';
}

static GString *read_file(const AjRefs *refs, const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);

    return refs->read(path, refs->data);
}

GHashTable *aj_refs_packed(AjRefs *refs)
{
    if (refs->packed != NULL)
        return refs->packed;

    g_autoptr(GString) text = read_file(refs, refs->common_directory, "packed-refs");
    char *rest = text == NULL ? NULL : text->str;

    refs->packed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (char *line; (line = strsep(&rest, "\n")) != NULL;) {
        const char *id = strsep(&line, " ");

        if (line != NULL && aj_git_is_object_id(id))
            g_hash_table_replace(refs->packed, g_strdup(line), g_strdup(id));
    }
    return refs->packed;
}

char *aj_refs_read(AjRefs *refs, const char *name)
{
    gboolean is_head = strcmp(name, "HEAD") == 0;

    if (!is_head && (!g_str_has_prefix(name, "refs/") || strstr(name, "..") != NULL))
        return NULL;

    g_autoptr(GString) text =
        read_file(refs, is_head ? refs->git_directory : refs->common_directory, name);
    if (text == NULL)
        return g_strdup(g_hash_table_lookup(aj_refs_packed(refs), name));
    return g_strstrip(g_strndup(text->str + (g_str_has_prefix(text->str, "ref:") ? 4 : 0), 1024));
}

char *aj_refs_describe_head(AjRefs *refs)
{
    g_autofree char *head = aj_refs_read(refs, "HEAD");
    g_autofree char *id = head == NULL ? NULL : aj_refs_read(refs, head);
    g_autoptr(GString) tables = read_file(refs, refs->git_directory, "reftable/tables.list");

    /* Those tables are not read, so any change to a ref counts. */
    if (tables != NULL)
        return g_strdup_printf("reftable state %08x", g_string_hash(tables));
    if (id != NULL)
        return g_strdup_printf("%s at %s", head, id);
    return g_strdup(head != NULL ? head : "nothing");
}

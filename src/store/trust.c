#include "store/trust.h"

#include <fcntl.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"

enum {
    TRUST_FORMAT = 2,
};

static const char group[] = "trust";
static const char no_file[] = "none";

static gboolean is_version(const char *text)
{
    return text != NULL &&
           (strcmp(text, no_file) == 0 ||
            strlen(text) == (gsize)g_checksum_type_get_length(G_CHECKSUM_SHA256) * 2);
}

gboolean aj_trust_lists(GStrv list, const char *digest)
{
    return list != NULL &&
           g_strv_contains((const char *const *)list, digest != NULL ? digest : no_file);
}

static GStrv get_list(GKeyFile *record, const char *key)
{
    return g_key_file_get_string_list(record, group, key, NULL, NULL);
}

static void set_list(GKeyFile *record, const char *key, GStrv list)
{
    g_key_file_set_string_list(record, group, key, (const char *const *)list, g_strv_length(list));
}

/* Stores what is in either list, once. A list may be NULL. */
static void set_union(GKeyFile *record, const char *key, GStrv first, GStrv second)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new();

    for (char **each = first; each != NULL && *each != NULL; each++)
        g_ptr_array_add(all, *each);
    for (char **each = second; each != NULL && *each != NULL; each++)
        if (!aj_trust_lists(first, *each))
            g_ptr_array_add(all, *each);
    g_ptr_array_add(all, NULL);
    set_list(record, key, (GStrv)all->pdata);
}

gboolean aj_trust_load(const AjStore *store, const char *project, AjTrust *trust, GError **error)
{
    g_autofree char *name = aj_store_name_for_path(project);
    g_autofree char *path = g_build_filename(store->paths[AJ_STORE_DATA], "trust", name, NULL);

    *trust = (AjTrust){ 0 };
    if (access(path, F_OK) < 0 && errno == ENOENT)
        return TRUE;

    g_autoptr(GKeyFile) record = g_key_file_new();
    int format = g_key_file_load_from_file(record, path, G_KEY_FILE_NONE, NULL)
                     ? g_key_file_get_integer(record, group, "format", NULL)
                     : 0;
    if (format > TRUST_FORMAT)
        return aj_fail(error, "a newer agentjail wrote %s; upgrade", path);

    trust->digest = g_key_file_get_string(record, group, "digest", NULL);
    trust->sentences = get_list(record, "grants");
    /* Format 1 kept only the version that was trusted last. */
    trust->agreed = get_list(record, format == 1 ? "grants" : "agreed");
    trust->versions = get_list(record, format == 1 ? "digest" : "versions");
    trust->earlier = get_list(record, "earlier");
    if (format >= 1 && trust->sentences != NULL && trust->agreed != NULL &&
        is_version(trust->digest) && aj_trust_lists(trust->versions, trust->digest)) {
        if (strcmp(trust->digest, no_file) == 0)
            g_clear_pointer(&trust->digest, g_free);
        return TRUE;
    }
    aj_trust_clear(trust);
    return aj_fail(error,
                   "the trust record %s is damaged, so nothing is trusted; remove it, and run "
                   "agentjail trust",
                   path);
}

/* A NULL `text` removes the record. */
static gboolean replace_record(const AjStore *store, const char *project, const GString *text,
                               GError **error)
{
    g_autofree char *path = aj_store_make(store, AJ_STORE_DATA, "trust", error);
    if (path == NULL)
        return FALSE;

    g_autofree char *name = aj_store_name_for_path(project);
    aj_autofd int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return (text == NULL ? aj_tree_remove(directory, name)
                         : aj_tree_write(directory, name, text)) ||
           aj_fail_errno(error, "cannot write in %s", path);
}

gboolean aj_trust_save(const AjStore *store, const char *project, const AjTrust *now,
                       const AjTrust *before, gboolean supersedes, GError **error)
{
    char *version = now->digest != NULL ? now->digest : (char *)no_file;
    g_autoptr(GKeyFile) record = g_key_file_new();
    g_autofree char *readable_project = g_utf8_make_valid(project, -1);

    g_key_file_set_integer(record, group, "format", TRUST_FORMAT);
    g_key_file_set_string(record, group, "project", readable_project);
    set_list(record, "grants", now->sentences);
    set_list(record, "agreed", supersedes ? now->sentences : before->agreed);
    set_union(record, "earlier", before->earlier, supersedes ? before->versions : NULL);
    set_union(record, "versions", supersedes ? NULL : before->versions,
              (char *[]){ version, NULL });
    g_key_file_set_string(record, group, "digest", version);

    g_autofree char *data = g_key_file_to_data(record, NULL, NULL);
    g_autoptr(GString) text = g_string_new(data);
    return replace_record(store, project, text, error);
}

gboolean aj_trust_revoke(const AjStore *store, const char *project, GError **error)
{
    return replace_record(store, project, NULL, error);
}

void aj_trust_clear(AjTrust *trust)
{
    g_clear_pointer(&trust->digest, g_free);
    g_clear_pointer(&trust->sentences, g_strfreev);
    g_clear_pointer(&trust->agreed, g_strfreev);
    g_clear_pointer(&trust->versions, g_strfreev);
    g_clear_pointer(&trust->earlier, g_strfreev);
}

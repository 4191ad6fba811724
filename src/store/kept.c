#include "store/kept.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"
#include "policy/kept.h"
#include "policy/reader.h"
#include "policy/source.h"

static const char *name_directory(AjLayer layer)
{
    return layer == AJ_LAYER_ANSWERS ? "answers" : "grants";
}

char *aj_kept_path(const AjStore *store, const char *repository, AjLayer layer)
{
    g_autofree char *name =
        repository != NULL ? aj_store_name_for_path(repository) : g_strdup(AJ_COMMON_ANSWERS);

    return g_strdup_printf("%s/%s/%s.ini", store->paths[AJ_STORE_DATA], name_directory(layer),
                           name);
}

GPtrArray *aj_kept_read(const AjStore *store, const AjContext *context, const char *repository,
                        AjLayer layer, GError **error)
{
    g_autofree char *path = aj_kept_path(store, repository, layer);

    if (access(path, F_OK) < 0 && errno == ENOENT)
        return g_ptr_array_new();

    g_autoptr(AjSource) source = aj_source_file(path, FALSE, error);
    return source == NULL
               ? NULL
               : aj_kept_parse(&(AjKeptFile){ path, layer, context }, source->text, error);
}

/* Adds the rule, or with `found` removes it. */
static gboolean edit(const AjStore *store, const AjContext *context, AjLayer layer,
                     const AjRule *rule, gboolean *found, GError **error)
{
    g_autofree char *directory_path =
        aj_store_make(store, AJ_STORE_DATA, name_directory(layer), error);
    if (directory_path == NULL)
        return FALSE;

    g_autofree char *path = aj_kept_path(store, context->repository, layer);
    const char *name = strrchr(path, '/') + 1;
    aj_autofd int directory = open(directory_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0 || TEMP_FAILURE_RETRY(flock(directory, LOCK_EX)) < 0)
        return aj_fail_errno(error, "cannot lock %s", directory_path);

    g_autoptr(GString) old = aj_tree_read(directory, name, AJ_MAX_PROFILE_BYTES);
    if (old == NULL && errno != ENOENT)
        return aj_fail_errno(error, "cannot read %s", path);
    if (old == NULL && found != NULL)
        return TRUE;

    AjKeptFile file = { path, layer, context };
    g_autoptr(GString) text = found != NULL ? aj_kept_remove(&file, old, rule, error)
                                            : aj_kept_add(&file, old, rule, error);
    if (text == NULL || (old != NULL && g_string_equal(text, old)))
        return text != NULL;
    if (found != NULL)
        *found = TRUE;
    return aj_tree_write(directory, name, text) || aj_fail_errno(error, "cannot write %s", path);
}

gboolean aj_kept_remember(const AjStore *store, const AjContext *context, AjLayer layer,
                          const AjRule *rule, GError **error)
{
    return edit(store, context, layer, rule, NULL, error);
}

gboolean aj_kept_forget(const AjStore *store, const AjContext *context, AjLayer layer,
                        const AjRule *rule, gboolean *found, GError **error)
{
    AjContext common = *context;

    common.repository = NULL;
    return edit(store, context, layer, rule, found, error) &&
           edit(store, &common, layer, rule, found, error);
}

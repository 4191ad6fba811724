#include "store/published.h"

#include <unistd.h>

static char *make_path(const AjStore *store, const char *run)
{
    return g_strconcat(store->paths[AJ_STORE_RUNTIME], "/", run, ".ports", NULL);
}

gboolean aj_published_write(const AjStore *store, const char *run, const GArray *ports,
                            GError **error)
{
    g_autofree char *path = make_path(store, run);

    if (ports->len == 0) {
        unlink(path);
        return TRUE;
    }
    return g_file_set_contents_full(path, ports->data, (gssize)(ports->len * sizeof(AjPublished)),
                                    G_FILE_SET_CONTENTS_CONSISTENT, 0600, error);
}

GArray *aj_published_read(const AjStore *store, const char *run)
{
    g_autofree char *path = make_path(store, run);
    g_autofree char *bytes = NULL;
    gsize length = 0;

    g_file_get_contents(path, &bytes, &length, NULL);
    return g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(AjPublished)), bytes,
                               length / sizeof(AjPublished));
}

void aj_published_remove(const AjStore *store, const char *run)
{
    g_autofree char *path = make_path(store, run);

    unlink(path);
}

#include "common/lookup_error.h"

#include <errno.h>

#include "common/error.h"

static int first_failure;
static char first_path[PATH_MAX];

void aj_lookup_error_note(const char *path)
{
    static const int passing[] = { EIO, ENOMEM, EMFILE, ENFILE, ESTALE, ETIMEDOUT, EINTR };

    for (gsize i = 0; first_failure == 0 && i < G_N_ELEMENTS(passing); i++) {
        if (errno == passing[i]) {
            first_failure = errno;
            g_strlcpy(first_path, *path == '\0' ? "a directory" : path, sizeof first_path);
        }
    }
}

gboolean aj_lookup_error_check(GError **error)
{
    if (first_failure == 0)
        return TRUE;
    aj_error_set(error, first_failure, "cannot examine %s", first_path);
    aj_error_add_cure(error, "a rule may depend on it, so mend that and try again");
    return FALSE;
}

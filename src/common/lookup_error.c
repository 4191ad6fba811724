#include "common/lookup_error.h"

#include <errno.h>

#include "common/error.h"

static AjLookupError at_start;
static AjLookupError *current = &at_start;

AjLookupError *aj_lookup_error_use(AjLookupError *record)
{
    AjLookupError *previous = current;

    current = record;
    return previous;
}

void aj_lookup_error_note(const char *path)
{
    static const int transient[] = { EIO, ENOMEM, EMFILE, ENFILE, ESTALE, ETIMEDOUT, EINTR };

    for (gsize i = 0; current->number == 0 && i < G_N_ELEMENTS(transient); i++) {
        if (errno == transient[i]) {
            current->number = errno;
            g_strlcpy(current->path, *path == '\0' ? "a directory" : path, sizeof current->path);
        }
    }
}

gboolean aj_lookup_error_check(GError **error)
{
    if (current->number == 0)
        return TRUE;
    aj_error_set(error, current->number, "cannot examine %s", current->path);
    aj_error_add_cure(error, "a rule may depend on it, so mend that and try again");
    return FALSE;
}

#include "protocol/diff_protocol.h"

#include <unistd.h>

#include "common/fd.h"

GVariant *aj_diff_get(int memory, const char *type)
{
    GString *data =
        lseek(memory, 0, SEEK_SET) == 0 ? aj_fd_read_all(memory, 4UL * AJ_DIFF_MAX_BYTES) : NULL;
    g_autoptr(GBytes) bytes = data == NULL ? NULL : g_string_free_to_bytes(data);

    return bytes == NULL
               ? NULL
               : g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(type), bytes, FALSE));
}

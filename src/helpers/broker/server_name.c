#include "helpers/broker/server_name.h"

#include "common/hostname.h"

gboolean aj_server_name_matches(const char *claimed, gsize length, const char *name, char **other)
{
    g_autofree char *normal = aj_hostname_normalize(claimed, length);

    if (g_strcmp0(normal, name) == 0)
        return TRUE;
    *other = g_utf8_make_valid(claimed, (gssize)length);
    return FALSE;
}

AjServerNameCheck aj_server_name_inspect(const guint8 *data, gsize length, const char *name,
                                         AjFraming *framing, char **other)
{
    AjServerNameCheck verdict = aj_tls_hello_inspect(data, length, name, other);

    *framing = (AjFraming){ 0 };
    if (verdict == AJ_SERVER_NAME_ACCEPTED)
        verdict = aj_http_head_inspect((const char *)data, length, name, framing, other);
    if (verdict != AJ_SERVER_NAME_ACCEPTED && length >= AJ_SERVER_NAME_LIMIT)
        return AJ_SERVER_NAME_REFUSED;
    return verdict;
}

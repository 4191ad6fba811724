#include "policy/decode.h"

#include "common/error.h"

GStrv aj_decode_lines(const char *bytes, gsize length, GError **error)
{
    gboolean is_utf16 =
        length >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
    g_autofree char *text =
        is_utf16 ? g_convert(bytes, (gssize)length, "UTF-8", "UTF-16", NULL, &length, NULL)
                 : g_strndup(bytes, length);

    if (text == NULL || strlen(text) != length) {
        aj_fail(error, "this is not a text file; save it as UTF-8");
        return NULL;
    }

    GPtrArray *lines = g_ptr_array_new();
    for (const char *line = text; *line != '\0';) {
        gsize line_length = strcspn(line, "\r\n");

        g_ptr_array_add(lines, g_strndup(line, line_length));
        line += line_length;
        line += *line == '\r';
        line += *line == '\n';
    }
    g_ptr_array_add(lines, NULL);
    return (GStrv)g_ptr_array_free(lines, FALSE);
}

/* Bounds-checked reading of untrusted bytes. After one failure, all later reads fail. */
#pragma once

#include <glib.h>
#include <string.h>

typedef struct {
    const guint8 *data;
    gsize length;
    gboolean failed;
} AjBytes;

static inline AjBytes aj_bytes_take(AjBytes *bytes, gsize length)
{
    if (bytes->failed || length > bytes->length) {
        *bytes = (AjBytes){ bytes->data, 0, TRUE };
        return *bytes;
    }

    AjBytes taken = { bytes->data, length, FALSE };
    bytes->data += length;
    bytes->length -= length;
    return taken;
}

/* A big-endian number of `size` bytes; 0 after a failure. */
static inline guint32 aj_bytes_take_number(AjBytes *bytes, gsize size)
{
    AjBytes digits = aj_bytes_take(bytes, size);
    guint32 number = 0;

    for (gsize i = 0; i < digits.length; i++)
        number = number << 8 | digits.data[i];
    return number;
}

/* Reads a length field of `size` bytes, and returns that many following bytes. */
static inline AjBytes aj_bytes_take_counted(AjBytes *bytes, gsize size)
{
    return aj_bytes_take(bytes, aj_bytes_take_number(bytes, size));
}

static inline gboolean aj_bytes_is_text(AjBytes bytes, const char *text)
{
    return bytes.length == strlen(text) && memcmp(bytes.data, text, bytes.length) == 0;
}

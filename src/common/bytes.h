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

/* Git's number of variable length: seven bits to a byte, and the top bit says that more follow. */
static inline gsize aj_bytes_take_varint(AjBytes *bytes)
{
    guint32 byte = aj_bytes_take_number(bytes, 1);
    gsize number = byte & 0x7f;

    for (int i = 0; i < 8 && (byte & 0x80); i++) {
        byte = aj_bytes_take_number(bytes, 1);
        number = (number + 1) << 7 | (byte & 0x7f);
    }
    return number;
}

/* Returns `length` bytes as lower-case hex digits; "" after a failure. */
static inline char *aj_bytes_take_hex(AjBytes *bytes, gsize length)
{
    AjBytes taken = aj_bytes_take(bytes, length);
    char *digits = g_malloc0(2 * taken.length + 1);

    for (gsize i = 0; i < 2 * taken.length; i++)
        digits[i] = "0123456789abcdef"[taken.data[i / 2] >> (i % 2 == 0 ? 4 : 0) & 0xf];
    return digits;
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

/* The jail's xclip, xsel and wl-paste, which are agentjail itself, ask for what is copied. */
#pragma once

#include <glib.h>

#define AJ_CLIPBOARD_SOCKET "/.agentjail-clipboard"

static const char *const aj_clipboard_programs[] = { "wl-paste", "xclip", "xsel", NULL };

/* The only types that a jail can get, the best first. A set of them has a bit for each. */
static const char *const aj_clipboard_types[] = {
    "text/plain;charset=utf-8",
    "UTF8_STRING",
    "text/plain",
    "STRING",
    "TEXT",
    "text/html",
    "text/uri-list",
    "image/png",
    "image/jpeg",
    "image/webp",
    "image/gif",
    "image/bmp",
    "image/tiff",
    NULL,
};

enum {
    AJ_CLIPBOARD_PLAIN_TEXT = 0x1f,
    AJ_CLIPBOARD_TEXT = 0x7f,
    AJ_CLIPBOARD_IMAGE = 0x1f80,
};

typedef struct {
    guint32 types; /* any one of these will do; with none, it asks which there are */
} AjClipboardRequest;

/* The content comes with it as a file, which is emptied when the connection closes. */
typedef struct {
    guint32 types;     /* the content's, or else all that there are */
    char problem[256]; /* empty if there is none */
} AjClipboardReply;

/* The set that holds only this type. It is empty for an unknown one. */
static inline guint32 aj_clipboard_type_bit(const char *name)
{
    for (guint i = 0; aj_clipboard_types[i] != NULL; i++)
        if (g_ascii_strcasecmp(name, aj_clipboard_types[i]) == 0)
            return 1U << i;
    return 0;
}

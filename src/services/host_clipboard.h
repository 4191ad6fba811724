/* Reads the user's clipboard with the host's wl-paste or xclip, within limits of size and time. */
#pragma once

#include "plan/file_map.h"

typedef struct AjClipboardRead AjClipboardRead;

/*
 * Takes `content`, a file in memory. It is -1 after a failure, and `error` is then NULL if the
 * program just had nothing to give.
 */
typedef void (*AjClipboardReadDone)(int content, const GError *error, gpointer data);

/*
 * The program for this display, or NULL with an error that names the cure. With `files`, it is one
 * that no jail could have written.
 */
char *aj_host_clipboard_find(const AjFileMap *files, GError **error);

/* Reads one type or, if `type` is NULL, their names, a line each. `done` may free the read. */
AjClipboardRead *aj_host_clipboard_read(const AjFileMap *files, const char *type,
                                        AjClipboardReadDone done, gpointer data, GError **error);
void aj_host_clipboard_read_free(AjClipboardRead *read);

/* common/error.h without GLib. Init has one error at a time, and never frees it. */
#include "common/error.h"

#include <stdio.h>

static char message[1024];
static GError only_error = { .message = message };

G_GNUC_PRINTF(2, 0) static void append(const char *separator, const char *format, va_list arguments)
{
    gsize length = strlen(message);

    snprintf(message + length, sizeof message - length, "%s", separator);
    length = strlen(message);
    vsnprintf(message + length, sizeof message - length, format, arguments);
}

void aj_error_set(GError **error, int errnum, const char *format, ...)
{
    va_list arguments;

    *message = '\0';
    va_start(arguments, format);
    append("", format, arguments);
    va_end(arguments);

    gsize length = strlen(message);
    if (errnum != 0)
        snprintf(message + length, sizeof message - length, ": %s", strerror(errnum));
    only_error.code = errnum;
    *error = &only_error;
}

void aj_error_add_cure(G_GNUC_UNUSED GError **error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    append("; ", format, arguments);
    va_end(arguments);
}

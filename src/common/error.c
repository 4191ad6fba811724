#include "common/error.h"

G_DEFINE_QUARK(agentjail, aj_error)

void aj_error_set(GError **error, int errnum, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    if (errnum == 0)
        g_set_error_literal(error, AJ_ERROR, 0, cause);
    else
        g_set_error(error, AJ_ERROR, errnum, "%s: %s", cause, g_strerror(errnum));
}

void aj_error_add_cure(GError **error, const char *format, ...)
{
    va_list arguments;

    if (error == NULL || *error == NULL)
        return;

    va_start(arguments, format);
    g_autofree char *cure = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *cause = (*error)->message;
    (*error)->message = g_strconcat(cause, "; ", cure, NULL);
}

void aj_error_refer_to_doctor(GError **error)
{
    if (error != NULL && *error != NULL && strchr((*error)->message, ';') == NULL)
        aj_error_add_cure(error, "see agentjail doctor");
}

gboolean aj_fail_not_live(GError **error, const char *why)
{
    g_set_error(error, AJ_ERROR, AJ_ERROR_NOT_LIVE, "this jail cannot change while it runs: %s",
                why);
    return FALSE;
}

#include "helpers/http/request.h"

void aj_http_request_clear(AjHttpRequest *request)
{
    g_free(request->method);
    g_free(request->authority);
    g_free(request->path);
    g_free(request->query);
    g_clear_pointer(&request->names, g_ptr_array_unref);
    g_clear_pointer(&request->values, g_ptr_array_unref);
}

gboolean aj_http_header_is(const AjHttpRequest *request, guint index, const char *names)
{
    for (const char *name = names; *name != '\0'; name += strspn(name, " ")) {
        const char *found = request->names->pdata[index];
        const char *end = name + strcspn(name, " ");

        while (name < end && *name != '*' &&
               *name == (*found == '_' ? '-' : g_ascii_tolower(*found)))
            name++, found++;
        if (*name == '*' || (name == end && *found == '\0'))
            return TRUE;
        name = end;
    }
    return FALSE;
}

guint aj_http_find_header(const AjHttpRequest *request, const char *names, const char **value)
{
    const char *last = "";
    guint count = 0;

    for (guint i = 0; i < request->names->len; i++) {
        if (aj_http_header_is(request, i, names)) {
            last = strchr(request->names->pdata[i], '_') == NULL ? request->values->pdata[i] : "";
            count++;
        }
    }
    if (value != NULL)
        *value = last;
    return count;
}

void aj_http_remove_headers(AjHttpRequest *request, const char *names)
{
    for (guint i = request->names->len; i-- > 0;) {
        if (aj_http_header_is(request, i, names)) {
            g_ptr_array_remove_index(request->names, i);
            g_ptr_array_remove_index(request->values, i);
        }
    }
}

gboolean aj_http_take_expectation(AjHttpRequest *request)
{
    const char *value;

    aj_http_find_header(request, "expect", &value);
    if (request->is_http_1_0 || g_ascii_strcasecmp(value, "100-continue") != 0)
        return FALSE;
    aj_http_remove_headers(request, "expect");
    return TRUE;
}

gboolean aj_http_has_control(const char *text, char allowed)
{
    for (; *text != '\0'; text++)
        if (g_ascii_iscntrl(*text) && *text != allowed)
            return TRUE;
    return FALSE;
}

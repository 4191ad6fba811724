#include "policy/expand.h"

#include "common/error.h"
#include "common/path.h"

char *aj_glob_escape(const char *path)
{
    GString *escaped = g_string_sized_new(strlen(path));

    for (; *path != '\0'; path++) {
        if (strchr("*?[\\$", *path) != NULL)
            g_string_append_c(escaped, '\\');
        g_string_append_c(escaped, *path);
    }
    return g_string_free(escaped, FALSE);
}

static char *literal(const char *value, AjExpandFlags flags)
{
    return flags & AJ_EXPAND_GLOB ? aj_glob_escape(value) : g_strdup(value);
}

static char *look_up(const char *name, const AjContext *context, AjExpandFlags flags)
{
    const char *value = g_environ_getenv(context->environment, name);

    if (strcmp(name, "HOME") == 0)
        return literal(context->home, flags);
    if (strcmp(name, "UID") == 0) /* Shells have it, but do not export it. */
        return g_strdup_printf("%u", context->uid);
    return value == NULL || *value == '\0' ? NULL : literal(value, flags);
}

static gsize name_length(const char *text)
{
    gsize length = 0;

    while (g_ascii_isalnum(text[length]) || text[length] == '_')
        length++;
    return g_ascii_isdigit(*text) ? 0 : length;
}

/* *cursor is at a '$', and moves past the reference. */
static gboolean expand_reference(const char **cursor, const AjContext *context, AjExpandFlags flags,
                                 char **value, GError **error)
{
    gboolean braced = (*cursor)[1] == '{';
    const char *start = *cursor + (braced ? 2 : 1);
    const char *after = start + name_length(start);
    g_autofree char *name = g_strndup(start, after - start);

    *value = look_up(name, context, flags);
    if (!braced) {
        *cursor = after;
        return TRUE;
    }

    const char *brace = strchr(after, '}');
    if (after == start || brace == NULL || (brace != after && !g_str_has_prefix(after, ":-")))
        return aj_fail(error, "cannot read the variable in '%s'; write ${NAME} or ${NAME:-DEFAULT}",
                       *cursor);
    *cursor = brace + 1;
    if (*value != NULL || brace == after)
        return TRUE;

    g_autofree char *fallback = g_strndup(after + 2, brace - after - 2);
    return aj_expand(fallback, context, flags, value, error);
}

gboolean aj_expand(const char *text, const AjContext *context, AjExpandFlags flags, char **result,
                   GError **error)
{
    *result = strpbrk(text, "~$") == NULL ? g_strdup(text) : NULL;
    if (*result != NULL)
        return TRUE;

    g_autoptr(GString) expanded = g_string_new(NULL);
    if (text[0] == '~') {
        if (text[1] != '/' && text[1] != '\0')
            return aj_fail(error, "cannot expand '%s'; write ~/NAME for your home, or a full path",
                           text);

        g_autofree char *home = literal(context->home, flags);
        g_string_append(expanded, home);
        text++;
    }

    while (*text != '\0') {
        const char *start = text;
        g_autofree char *value = NULL;

        if (text[0] == '\\' && text[1] != '\0' && (flags & AJ_EXPAND_GLOB))
            text += 2;
        else if (text[0] != '$' || (text[1] != '{' && name_length(text + 1) == 0))
            text++;
        else if (!expand_reference(&text, context, flags, &value, error))
            return FALSE;
        else if (value == NULL && !(flags & AJ_EXPAND_KEEP_UNSET))
            return TRUE;

        if (value != NULL)
            g_string_append(expanded, value);
        else
            g_string_append_len(expanded, start, text - start);
    }
    *result = g_strdup(expanded->str);
    return TRUE;
}

gboolean aj_expand_path(const char *text, const char *base, const AjContext *context,
                        AjExpandFlags flags, char **result, GError **error)
{
    g_autofree char *expanded = NULL;

    *result = NULL;
    if (!aj_expand(text, context, flags | AJ_EXPAND_GLOB, &expanded, error))
        return FALSE;
    if (expanded == NULL)
        return TRUE;

    g_autofree char *start = aj_glob_escape(*expanded == '/' ? "/" : base);
    GString *path = g_string_sized_new(strlen(start) + strlen(expanded) + 1);
    gboolean at_start = TRUE;
    char *position;

    g_string_assign(path, start);
    for (const char *name = strtok_r(expanded, "/", &position); name != NULL;
         name = strtok_r(NULL, "/", &position)) {
        /* Only a leading ".." is resolved here. A later one depends on symbolic links. */
        if (strcmp(name, "..") == 0 && at_start) {
            aj_path_pop(path->str);
            g_string_truncate(path, strlen(path->str));
        } else if (strcmp(name, ".") != 0) {
            g_string_append(path->len > 1 ? g_string_append_c(path, '/') : path, name);
            at_start = FALSE;
        }
    }
    *result = g_string_free(path, FALSE);
    return TRUE;
}

#include "protocol/login.h"

enum {
    /* A shorter secret would be found in harmless words. */
    SHORTEST_SECRET = 6,
};

GStrv aj_login_new(void)
{
    GStrv login = g_new0(char *, AJ_LOGIN_FIELDS + 1);

    for (int field = 0; field < AJ_LOGIN_FIELDS; field++)
        login[field] = g_strdup("");
    return login;
}

void aj_login_set(GStrv login, AjLoginField field, const char *value)
{
    char *old = login[field];

    for (const char *at = value; value != NULL && *at != '\0'; at++)
        if (g_ascii_iscntrl(*at))
            value = NULL;
    login[field] = g_strdup(value != NULL ? value : "");
    g_free(old);
}

char *aj_login_pack(GStrv login)
{
    return g_strjoinv("\n", login);
}

GStrv aj_login_unpack(const char *text)
{
    g_auto(GStrv) login = g_strsplit(text, "\n", AJ_LOGIN_FIELDS + 1);

    if (g_strv_length(login) != AJ_LOGIN_FIELDS)
        return NULL;
    for (int field = 0; field < AJ_LOGIN_FIELDS; field++)
        aj_login_set(login, field, login[field]);
    return g_steal_pointer(&login);
}

gboolean aj_login_lists(GStrv login, AjLoginField field, const char *item)
{
    g_auto(GStrv) items = g_strsplit(login[field], ",", -1);

    for (char **each = items; *each != NULL; each++)
        if (g_ascii_strcasecmp(g_strstrip(*each), item) == 0)
            return TRUE;
    return FALSE;
}

gboolean aj_login_leaks(GStrv login, const char *text)
{
    for (int field = 0; field < AJ_LOGIN_SECRETS; field++)
        if (strlen(login[field]) >= SHORTEST_SECRET && strstr(text, login[field]) != NULL)
            return TRUE;
    return FALSE;
}

char *aj_login_stem_of(const char *text)
{
    const gsize tail = AJ_LOGIN_STEM_LENGTH + AJ_LOGIN_GENERATION_LENGTH + strlen(AJ_LOGIN_MARK);

    if (strlen(text) < tail || !g_str_has_suffix(text, AJ_LOGIN_MARK))
        return NULL;
    return g_strndup(text + strlen(text) - tail, AJ_LOGIN_STEM_LENGTH);
}

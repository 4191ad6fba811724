#include "policy/logins.h"

#include "common/error.h"
#include "common/text.h"
#include "policy/expand.h"
#include "policy/line.h"
#include "policy/secrets.h"

static const char *const key_names[AJ_LOGIN_KEYS + 1] = {
    [AJ_LOGIN_ACCESS] = "access",
    [AJ_LOGIN_REFRESH] = "refresh",
    [AJ_LOGIN_ID] = "id",
    [AJ_LOGIN_CLIENT_SECRET] = "client-secret",
    [AJ_LOGIN_EXPIRY] = "expiry",
    [AJ_LOGIN_EXPIRY_SECONDS] = "expiry-seconds",
    [AJ_LOGIN_REFRESH_EXPIRY] = "refresh-expiry",
    [AJ_LOGIN_REFRESHED] = "refreshed",
    [AJ_LOGIN_SCOPE] = "scope",
    [AJ_LOGIN_CLIENT] = "client",
    [AJ_LOGIN_SERVER] = "server",
    [AJ_LOGIN_ISSUER] = "issuer",
    [AJ_LOGIN_TOKEN_URL] = "token-url",
    [AJ_LOGIN_FILE] = "file",
    [AJ_LOGIN_ENTRY] = "entry",
    [AJ_LOGIN_HOSTS] = "hosts",
    [AJ_LOGIN_SECRET] = "secret",
    [AJ_LOGIN_ENDPOINT] = "endpoint",
    [AJ_LOGIN_CLIENT_ID] = "client-id",
    [AJ_LOGIN_LOCKS] = "locks",
    [AJ_LOGIN_EXTRAS] = "extras",
    [AJ_LOGIN_SHOWS] = "shows",
};

const char *aj_logins_key_name(AjLoginField key)
{
    return key_names[key];
}

/* The host is read as a secret's is. A variable's URL counts for its host alone. */
static gboolean read_place(const char *text, const AjContext *context, const AjRule *rule,
                           char **place, GError **error)
{
    const char *scheme_end = strstr(text, "://");
    const char *path =
        *text == '$' ? "" : strchrnul(scheme_end != NULL ? scheme_end + strlen("://") : text, '/');
    g_autofree char *host = g_strndup(text, strlen(text) - strlen(path));
    g_autofree char *expanded = NULL;
    g_autoptr(AjRule) secret = g_new0(AjRule, 1);

    secret->origin = rule->origin;
    if (!aj_expand(host, context, 0, &expanded, error))
        return FALSE;
    if (expanded == NULL)
        return TRUE;
    if (rule->number == AJ_LOGIN_ENDPOINT && (strlen(path) < 2 || strchr(text, '*') != NULL))
        return aj_fail(error, "an endpoint has one host and one path; write it as in "
                              "auth.example.org/oauth/token");
    if (!aj_secret_read("LOGIN", host, context, secret, error))
        return FALSE;
    *place = g_strconcat(secret->value, path, NULL);
    return TRUE;
}

/* A last slash stays, since it marks a lock that is a directory. */
static gboolean read_lock(const char *text, const AjContext *context, char **lock, GError **error)
{
    if (!aj_expand(text, context, 0, lock, error))
        return FALSE;
    return *lock == NULL || **lock == '/' ||
           aj_fail(error, "the lock '%.80s' is not an absolute path; start it with ~ or /", text);
}

static gboolean read_list(const char *value, const AjContext *context, AjRule *rule, GError **error)
{
    g_auto(GStrv) items = aj_line_split_list(value);
    g_autoptr(GString) list = g_string_new(NULL);

    for (char **item = items; *item != NULL; item++) {
        g_autofree char *read = NULL;

        if (!(rule->number == AJ_LOGIN_LOCKS ? read_lock(*item, context, &read, error)
                                             : read_place(*item, context, rule, &read, error)))
            return FALSE;
        if (read != NULL)
            g_string_append_printf(list, strchr(read, ',') != NULL ? "%s\"%s\"" : "%s%s",
                                   list->len > 0 ? ", " : "", read);
    }
    rule->value = g_strdup(list->str);
    return TRUE;
}

gboolean aj_logins_read_rule(const char *subject, const char *value, const AjContext *context,
                             AjRule *rule, GError **error)
{
    const char *dot = subject + strspn(subject, G_CSET_a_2_z G_CSET_DIGITS "-");

    if (rule->origin.layer == AJ_LAYER_PROJECT)
        return aj_fail(error, "a project cannot say where your logins go; move the line to your "
                              "config.ini");
    if (dot == subject || *dot != '.')
        return aj_fail(error, "'%.80s' is not a login's key; write NAME.KEY, as in acme.file",
                       subject);
    while (rule->number < AJ_LOGIN_KEYS && strcmp(key_names[rule->number], dot + 1) != 0)
        rule->number++;
    if (rule->number == AJ_LOGIN_KEYS)
        return aj_fail(error, "a login has no key '%.80s'; did you mean '%s'?", dot + 1,
                       aj_text_nearest(dot + 1, key_names));

    rule->subject = g_strdup(subject);
    if (rule->number == AJ_LOGIN_HOSTS || rule->number == AJ_LOGIN_ENDPOINT ||
        rule->number == AJ_LOGIN_LOCKS)
        return read_list(value, context, rule, error);
    if (rule->number == AJ_LOGIN_FILE &&
        !aj_expand_path(value, context->project, context, 0, &rule->value, error))
        return FALSE;
    if (rule->value == NULL)
        rule->value = g_strdup(rule->number == AJ_LOGIN_FILE ? "" : value);
    return TRUE;
}

GPtrArray *aj_logins_describe(const AjPolicy *policy, const char *path)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_LOGINS];
    GPtrArray *descriptions = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *file = rules->pdata[i];

        if (file->number != AJ_LOGIN_FILE || strcmp(file->value, path) != 0)
            continue;

        g_autofree char *name = g_strndup(file->subject, strcspn(file->subject, "."));
        GStrv description = aj_login_new();

        aj_login_set(description, AJ_LOGIN_NAME, name);
        for (guint j = 0; j < rules->len; j++) {
            const AjRule *rule = rules->pdata[j];

            if (strncmp(rule->subject, file->subject, strlen(name) + 1) == 0)
                aj_login_set(description, rule->number, rule->value);
        }
        g_ptr_array_add(descriptions, description);
    }
    return descriptions;
}

#include "net/login_store.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "common/tree.h"
#include "plan/secret_sources.h"
#include "policy/logins.h"
#include "store/store.h"

gboolean aj_login_store_check(const AjLoginFile *file, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(file->path);
    g_autofree char *real = file->seed != NULL ? realpath(file->seed->grant->named, NULL) : NULL;

    /* An agent that saves by rename replaces a link, and leaves spent tokens in its target. */
    if (real != NULL && strcmp(real, file->path) != 0)
        return aj_fail(error, "%s now leads to another file; start the jail again",
                       file->seed->grant->named);
    if (file->is_unreadable)
        return aj_fail(error, "%s cannot be read as JSON; log in again outside", file->path);
    return faccessat(file->directory, parent, W_OK, 0) == 0 ||
           aj_fail_errno(error, "the login was not refreshed, since %s cannot be written", parent);
}

static gboolean share_a_host(const GArray *these, const GArray *those)
{
    for (guint i = 0; i < these->len; i++)
        for (guint j = 0; j < those->len; j++)
            if (strcmp(g_array_index(these, AjSecretHost, i).destination.name,
                       g_array_index(those, AjSecretHost, j).destination.name) == 0)
                return TRUE;
    return FALSE;
}

gboolean aj_login_store_has_rival(const AjLogins *logins, const AjPlan *plan, GStrv login)
{
    const GPtrArray *entries = logins->table->entries;
    const GPtrArray *rules = plan->policy->rules[AJ_SECTION_SECRETS];
    g_autoptr(GArray) hosts = aj_secret_api_hosts(plan);
    gboolean found = FALSE;

    /* The run's own key or login may be for a gateway, or for another provider. */
    for (guint i = 0; i < entries->len; i++) {
        const AjSecretEntry *entry = entries->pdata[i];
        g_autofree char *name = aj_secret_rule_name(entry->secret.name);

        found |= share_a_host(hosts, entry->hosts) || aj_secret_find(plan->policy, name) != NULL;
    }
    for (guint i = logins->vacant->len; i < logins->all->len; i++)
        found |= *((const AjLogin *)logins->all->pdata[i])->fields[AJ_LOGIN_SERVER] == '\0';
    /* The user may have passed a real key with --env. */
    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];
        const char *value = g_environ_getenv(plan->environment, rule->subject);

        found |= value != NULL && *value != '\0';
    }
    /* Only an agent's own API is guarded against other people's accounts. */
    return found && hosts->len > 0 && *login[AJ_LOGIN_ENDPOINT] != '\0';
}

/* The host's file that describes the login, also if that was made in the jail. */
static const AjLoginFile *find_described(const AjLogins *logins, GStrv login)
{
    const AjLoginFile *found = logins->files->pdata[0];

    for (guint i = 0; i + 1 < logins->files->len; i++) {
        const AjLoginFile *file = logins->files->pdata[i];

        for (guint j = 0; j < file->descriptions->len; j++)
            if (strcmp(((GStrv)file->descriptions->pdata[j])[AJ_LOGIN_NAME],
                       login[AJ_LOGIN_NAME]) == 0)
                found = file;
    }
    return found;
}

void aj_login_store_aside(const AjLogins *logins, AjDecider *decider, GStrv login, const char *why,
                          const char *text)
{
    const AjLoginFile *file = find_described(logins, login);
    g_autofree char *cure = aj_login_file_cure(logins, file);
    g_autofree char *place = aj_store_make(decider->run->store, AJ_STORE_DATA, "logins", NULL);
    g_autofree char *name = g_strconcat(decider->run->id, "-", login[AJ_LOGIN_NAME], NULL);
    aj_autofd int directory = place != NULL ? open(place, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    g_autoptr(GString) content = g_string_new(text);
    g_autofree char *kept = directory >= 0 && aj_tree_write(directory, name, content)
                                ? g_strdup_printf("are in %s/%s", place, name)
                                : g_strdup("are lost");

    aj_summary_add_warning(decider->summary,
                           "the login in %s was not renewed: %s, and any new tokens %s; log in "
                           "again outside if need be, or, %s",
                           file->path, why, kept, cure);
}

void aj_login_store_note_refusal(const AjLogins *logins, AjDecider *decider, GStrv login)
{
    const AjLoginFile *file = find_described(logins, login);
    g_autofree char *cure = aj_login_file_cure(logins, file);

    aj_summary_add_notice(decider->summary,
                          "a request for the tokens of %s was refused; log in again, or, if the "
                          "login works only outside, %s",
                          file->path, cure);
}

/* The helper has read what a server and the jail wrote, so only these fields of its are taken. */
static GStrv make_update(GStrv login, gboolean is_new, GStrv tokens)
{
    static const AjLoginField renewed[] = { AJ_LOGIN_ACCESS, AJ_LOGIN_REFRESH, AJ_LOGIN_ID,
                                            AJ_LOGIN_EXPIRY, AJ_LOGIN_REFRESH_EXPIRY };
    GStrv update = is_new ? g_strdupv(login) : aj_login_new();
    g_autofree char *now = aj_text_timestamp();
    g_autofree char *server =
        g_compute_checksum_for_string(G_CHECKSUM_SHA256, login[AJ_LOGIN_SERVER], -1);
    g_autofree char *slot = g_strconcat(login[AJ_LOGIN_NAME], "/", server, NULL);

    for (gsize i = 0; i < G_N_ELEMENTS(renewed); i++)
        aj_login_set(update, renewed[i], tokens[renewed[i]]);
    aj_login_set(update, AJ_LOGIN_REFRESHED, now);
    aj_login_set(update, AJ_LOGIN_NAME, login[AJ_LOGIN_NAME]);
    aj_login_set(update, AJ_LOGIN_ENTRY, is_new ? slot : login[AJ_LOGIN_ENTRY]);
    if (is_new) {
        aj_login_set(update, AJ_LOGIN_SCOPE, tokens[AJ_LOGIN_SCOPE]);
        aj_login_set(update, AJ_LOGIN_CLIENT, tokens[AJ_LOGIN_CLIENT]);
    }
    return update;
}

static char *list_tokens(GStrv tokens)
{
    GString *text = g_string_new(NULL);

    for (int field = 0; field < AJ_LOGIN_CLIENT_SECRET; field++)
        g_string_append_printf(text, "%s: %s\n", aj_logins_key_name(field), tokens[field]);
    return g_string_free(text, FALSE);
}

const AjLogin *aj_login_store(AjLogins *logins, AjDecider *decider, GStrv login, gboolean is_new,
                              GStrv tokens)
{
    aj_logins_catch_up(logins);

    const AjLogin *now = is_new ? NULL : aj_logins_find(logins, login[AJ_LOGIN_STEM]);

    /* If the user has logged out, or in again, meanwhile, that stands. */
    if (tokens == NULL || (!is_new && (now == NULL || strcmp(now->fields[AJ_LOGIN_REFRESH],
                                                             login[AJ_LOGIN_REFRESH]) != 0)))
        return now;

    g_auto(GStrv) update = make_update(login, is_new, tokens);
    g_autoptr(GError) error = NULL;
    const AjLogin *stored = aj_logins_store(logins, is_new ? aj_logins_kept(logins) : now->file,
                                            update, is_new, &error);

    if (error != NULL) {
        g_autofree char *text = list_tokens(tokens);

        aj_login_store_aside(logins, decider, login, error->message, text);
    } else if (is_new) {
        aj_summary_add_notice(
            decider->summary, "the login made in the jail %s; for all projects, log in outside",
            aj_policy_number(logins->policy, AJ_SETTING_HOME) == AJ_HOME_PERSISTENT
                ? "serves only this project, until you log out there"
                : "has ended with the run");
    }
    return stored;
}

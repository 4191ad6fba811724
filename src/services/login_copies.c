#include "services/login_copies.h"

#include <errno.h>

#include "common/tree.h"
#include "protocol/parse_client.h"

static gboolean holds(const GString *text, const char *word)
{
    return text != NULL && memmem(text->str, text->len, word, strlen(word)) != NULL;
}

static char *list_kept_stems(const AjLogins *logins)
{
    const GPtrArray *kept = aj_logins_kept(logins)->logins;
    GString *stems = g_string_new(NULL);

    for (guint i = 0; i < kept->len; i++)
        g_string_append_printf(stems, "%s ",
                               ((const AjLogin *)kept->pdata[i])->fields[AJ_LOGIN_STEM]);
    return g_string_free(stems, FALSE);
}

/* Returns the answer of AJ_PARSE_LOGIN_MERGE, or NULL if the copy has nothing of the jail's. */
static GStrv merge(const AjLogins *logins, const AjLoginFile *file, const GString *copy)
{
    if (copy == NULL || g_strcmp0(copy->str, file->shown) == 0)
        return NULL;

    g_autofree char *stems = list_kept_stems(logins);
    g_auto(GStrv) arguments = aj_login_file_arguments(
        file, (const char *[]){ file->shown != NULL ? file->shown : "", stems, NULL });
    /* A failure counts as nothing to keep, so that no content can stop a jail from starting. */
    g_auto(GStrv) answer = aj_parse_apart(AJ_PARSE_LOGIN_MERGE, copy, arguments, NULL);

    return answer != NULL && g_strv_length(answer) == 2 ? g_steal_pointer(&answer) : NULL;
}

static gboolean update_copy(const AjLogins *logins, const AjLoginFile *file, int directory)
{
    const char *stored = file->seed->stored;
    g_autoptr(GString) copy = aj_tree_read(directory, stored, AJ_LOGIN_MAX_FILE);

    if (file->shown == NULL && !holds(copy, AJ_LOGIN_MARK))
        return TRUE;

    g_auto(GStrv) merged = merge(logins, file, copy);
    g_autoptr(GString) text = g_string_new(merged != NULL ? merged[0] : file->shown);

    if (text->len == 0)
        return aj_tree_unlink(directory, stored);
    return (copy != NULL && g_string_equal(copy, text)) ||
           aj_tree_replace(directory, stored, S_IRUSR | S_IWUSR, aj_tree_fill_lazily, text);
}

void aj_login_copies_update(AjLogins *logins, int directory, AjSummary *summary)
{
    aj_logins_catch_up(logins);
    for (guint i = 0; i + 1 < logins->files->len; i++) {
        AjLoginFile *file = logins->files->pdata[i];

        if (file->is_shown)
            continue;
        file->is_shown = update_copy(logins, file, directory);
        if (!file->is_shown)
            aj_summary_add_warning(summary, "cannot give the jail its copy of %s: %s", file->path,
                                   g_strerror(errno));
    }
}

static void report_unbound(const AjLoginFile *file, const char *cure, AjSummary *summary)
{
    for (guint i = 0; i < file->logins->len; i++) {
        const AjLogin *login = file->logins->pdata[i];
        g_autofree char *name = aj_login_secret_name(login->fields);

        if (login->hosts->len > 0)
            continue;
        if (name != NULL)
            aj_summary_add_standing_notice(
                summary,
                "the jail had only a placeholder for a key in %s; to let it use "
                "that, in your config.ini under [secrets]: %s = HOST",
                file->path, name);
        else
            aj_summary_add_standing_notice(summary,
                                           "the jail had only a placeholder for '%.80s' in %s; %s",
                                           login->fields[AJ_LOGIN_ENTRY], file->path, cure);
    }
}

static void report(const AjLogins *logins, const AjLoginFile *file, const GString *copy,
                   AjSummary *summary)
{
    g_auto(GStrv) merged = merge(logins, file, copy);
    g_autofree char *cure = aj_login_file_cure(logins, file);

    if (file->is_unreadable && file->shown == NULL && copy == NULL)
        aj_summary_add_notice(summary, "%s was not shown, since it cannot be read as JSON; %s",
                              file->path, cure);
    if (merged != NULL && *merged[1] != '\0')
        aj_summary_add_notice(summary,
                              "a key or login in the jail's %s did not reach yours, and the jail "
                              "can read it; enter it outside, and the jail gets a placeholder",
                              file->path);
    report_unbound(file, cure, summary);
}

static gboolean forget_one_unused(AjLogins *logins, const GString *copies)
{
    AjLoginFile *kept = aj_logins_kept(logins);

    for (guint i = 0; i < kept->logins->len; i++) {
        GStrv login = ((AjLogin *)kept->logins->pdata[i])->fields;
        g_auto(GStrv) nothing = aj_login_new();
        guint count = kept->logins->len;

        if (holds(copies, login[AJ_LOGIN_STEM]))
            continue;
        aj_login_set(nothing, AJ_LOGIN_NAME, login[AJ_LOGIN_NAME]);
        aj_login_set(nothing, AJ_LOGIN_ENTRY, login[AJ_LOGIN_ENTRY]);
        aj_logins_store(logins, kept, nothing, TRUE, NULL);
        return kept->logins->len < count;
    }
    return FALSE;
}

void aj_login_copies_finish(AjLogins *logins, int directory, AjSummary *summary)
{
    g_autoptr(GString) copies = g_string_new(NULL);
    gboolean has_all = TRUE;

    for (guint i = 0; i + 1 < logins->files->len; i++) {
        const AjLoginFile *file = logins->files->pdata[i];
        g_autoptr(GString) copy = aj_tree_read(directory, file->seed->stored, AJ_LOGIN_MAX_FILE);

        has_all &= copy != NULL || errno == ENOENT;
        if (copy != NULL)
            g_string_append_len(copies, copy->str, (gssize)copy->len);
        report(logins, file, copy, summary);
    }
    while (has_all && forget_one_unused(logins, copies))
        continue;
}

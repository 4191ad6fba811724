#include "guard/write_back.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/tree.h"
#include "protocol/parse_client.h"
#include "secrets/redact.h"
#include "secrets/start.h"

static gboolean is_same(const AjSecret *a, const AjSecret *b)
{
    return g_strcmp0(a->name, b->name) == 0 && strcmp(a->placeholder, b->placeholder) == 0 &&
           strcmp(a->value, b->value) == 0 && g_strcmp0(a->hosts, b->hosts) == 0 &&
           g_strcmp0(a->header, b->header) == 0;
}

static const AjSecret *secret_at(const AjSecretTable *table, guint i)
{
    return &((const AjSecretEntry *)table->entries->pdata[i])->secret;
}

static gboolean has(const AjSecretTable *table, const AjSecret *secret)
{
    for (guint i = 0; i < table->entries->len; i++)
        if (is_same(secret_at(table, i), secret))
            return TRUE;
    return FALSE;
}

/* A second definition of the name would take the secret's place. */
static gboolean is_kept(const AjSecret *secret, const AjSecretTable *before,
                        const AjSecretTable *after)
{
    for (guint i = 0; i < after->entries->len; i++)
        if (g_strcmp0(secret_at(after, i)->name, secret->name) == 0 &&
            !has(before, secret_at(after, i)))
            return FALSE;
    return has(after, secret);
}

static gboolean check(const AjWriteBack *edit, const GString *restored, GError **error)
{
    g_autoptr(AjSecretTable) before = aj_secret_table_new();
    g_autoptr(AjSecretTable) after = aj_secret_table_new();
    g_autoptr(GString) old = aj_redact(edit->policy, edit->path, NULL, edit->real, before, NULL);
    g_autoptr(GString) shown = aj_redact(edit->policy, edit->path, NULL, restored, after, NULL);

    if (old == NULL || shown == NULL)
        return aj_fail(error, "the result could not be read as its format");
    for (guint i = 0; i < before->entries->len; i++) {
        const AjSecret *secret = secret_at(before, i);
        gboolean is_the_jails = strstr(edit->base->str, secret->placeholder) == NULL &&
                                strstr(edit->base->str, secret->value) != NULL;

        if (!is_the_jails && !is_kept(secret, before, after))
            return aj_fail(error, "it changes or uncovers a secret, or where that may go");
    }
    for (guint i = 0; i < edit->secrets->entries->len; i++) {
        const char *placeholder = secret_at(edit->secrets, i)->placeholder;

        if (strstr(restored->str, placeholder) != NULL &&
            strstr(edit->real->str, placeholder) == NULL)
            return aj_fail(error, "it would put a placeholder there");
    }
    return TRUE;
}

/* Replacing the file would drop its mask, so it is written in place, from the first change on. */
static gboolean overwrite(const AjWriteBack *edit, const GString *text, GError **error)
{
    aj_autofd int fd = aj_tree_open(AT_FDCWD, edit->path, O_RDWR | O_NONBLOCK);
    struct stat status;
    gsize same = 0;

    if (fd < 0 || fstat(fd, &status) < 0)
        return aj_fail_errno(error, "yours cannot be opened");
    if (!S_ISREG(status.st_mode) || status.st_nlink != 1)
        return aj_fail(error, "yours has been replaced or linked");
    /* Where the lease can be had, an editor that opens the file now waits until this is done. */
    if (fcntl(fd, F_SETSIG, SIGURG) == 0)
        fcntl(fd, F_SETLEASE, F_WRLCK);

    g_autoptr(GString) now = aj_fd_read_all(fd, AJ_MAX_REDACTED_BYTES);
    if (now == NULL || !g_string_equal(now, edit->real))
        return aj_fail(error, "you were changing the file too");

    while (same < MIN(now->len, text->len) && now->str[same] == text->str[same])
        same++;
    /* The part that grows goes first, so that a full disk leaves the old text whole. */
    gsize shared = MIN(now->len, text->len);
    if (!aj_fd_write_at(fd, text->str + shared, text->len - shared, (gint64)shared)) {
        gboolean is_whole = ftruncate(fd, (off_t)now->len) == 0;

        return aj_fail_errno(error, is_whole ? "yours cannot grow" : "yours was written in part");
    }
    return (aj_fd_write_at(fd, text->str + same, shared - same, (gint64)same) &&
            ftruncate(fd, (off_t)text->len) == 0) ||
           aj_fail_errno(error, "yours cannot be written");
}

GString *aj_write_back(const AjWriteBack *edit, GError **error)
{
    const char *const arguments[] = { edit->base->str, edit->real->str, NULL };
    g_autofree char *text =
        aj_parse_one(AJ_PARSE_UNREDACT, edit->edited->str, edit->edited->len, arguments);

    if (text == NULL) {
        aj_fail(error, "it changes, moves or removes a line with a secret");
        return NULL;
    }

    g_autoptr(GString) restored = g_string_new(text);
    return check(edit, restored, error) && overwrite(edit, restored, error)
               ? g_steal_pointer(&restored)
               : NULL;
}

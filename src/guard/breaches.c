#include "guard/breaches.h"

#include <fcntl.h>

#include "common/error.h"
#include "common/fd.h"
#include "guard/holders.h"
#include "protocol/init_protocol.h"

enum {
    CHECK_READERS_MS = 100,
};

/* The jail opened this file for reading while it had no mask, and could reopen it through /proc. */
typedef struct {
    AjBreachCheck *check;
    AjBreach breach;
    int lease;
    guint timer;
    AjLayout *layout; /* this and the next keep the mount of `breach` valid after a grant */
    AjFileMap *files;
} Reader;

static void reader_free(gpointer data)
{
    Reader *reader = data;

    g_source_remove(reader->timer);
    aj_fd_clear(&reader->lease);
    aj_layout_free(reader->layout);
    aj_file_map_free(reader->files);
    g_free(reader);
}

void aj_breach_check_clear(AjBreachCheck *check)
{
    g_list_free_full(g_steal_pointer(&check->readers), reader_free);
}

/* A file with generated text, such as /etc/resolv.conf, is masked neither as secret nor as fixed.
 */
static gboolean is_wall(const AjMount *mount)
{
    return mount->grant != NULL && mount->grant->text == NULL;
}

/* Whoever has a directory open can write in it, so this is never true of one. */
static gboolean may_be_read(const AjBreach *breach)
{
    const AjGrant *grant = breach->mount->grant;

    return S_ISREG(breach->status.stx_mode) &&
           (aj_grant_shows_host(grant) || grant->verdict == AJ_VERDICT_COPY);
}

gboolean aj_breaches_need_stop(const GArray *breaches)
{
    for (guint i = 0; i < breaches->len; i++) {
        const AjBreach *breach = &g_array_index(breaches, AjBreach, i);

        if (is_wall(breach->mount) && !may_be_read(breach))
            return TRUE;
    }
    return FALSE;
}

/*
 * Fails, with the jail stopped, if it may have a way to the unmasked file that the mask forbids.
 * `lease` may be -1. It is closed unless the jail still reads the file.
 */
static gboolean check_not_held(int proc, const AjBreach *breach, int *lease, AjFrozen *frozen,
                               GError **error)
{
    AjExposedFile file = { breach->mount->path, breach->status, breach->is_unchecked, FALSE };
    gboolean is_read = *lease >= 0 && aj_holders_include_jail(proc, &file);
    struct stat now = { .st_nlink = file.status.stx_nlink };

    if (*lease >= 0)
        fstat(*lease, &now);

    gboolean is_linked = S_ISREG(file.status.stx_mode) && now.st_nlink > 1 &&
                         breach->mount->grant->place.status.st_nlink == 1;

    /* The lease changes as soon as a writer waits for it. */
    if (is_linked || *lease < 0 || fcntl(*lease, F_GETLEASE) != F_RDLCK) {
        if (frozen != NULL) {
            aj_freezer_stop_all(proc, 0, frozen);
            aj_freezer_await(proc, frozen);
        }
        file.ignores_readers = may_be_read(breach) && *lease < 0;
        if (is_linked || aj_holders_include_jail(proc, &file))
            return aj_fail(error,
                           "%s was replaced from outside, and the jail got hold of it before it "
                           "was masked again",
                           file.path);
        is_read = FALSE;
    }
    if (!is_read)
        aj_fd_clear(lease);
    return TRUE;
}

static gboolean check_reader(gpointer data)
{
    Reader *reader = data;
    AjBreachCheck *check = reader->check;
    int proc = check->handles[AJ_HANDLE_PROC];
    g_auto(AjFrozen) frozen = { 0 };
    g_autoptr(GError) error = NULL;

    if (check_not_held(proc, &reader->breach, &reader->lease, &frozen, &error))
        aj_freezer_continue(proc, &frozen);
    else
        check->report.fail(error, check->report.data);
    if (error != NULL || reader->lease < 0) {
        check->readers = g_list_remove(check->readers, reader);
        reader_free(reader);
    }
    return G_SOURCE_CONTINUE;
}

gboolean aj_breach_check(AjBreachCheck *check, const AjBreach *breach, AjFrozen *frozen,
                         GError **error)
{
    if (!is_wall(breach->mount))
        return TRUE;

    aj_autofd int lease =
        may_be_read(breach) ? aj_holders_keep_writers_out(breach->mount->path) : -1;

    if (!check_not_held(check->handles[AJ_HANDLE_PROC], breach, &lease, frozen, error))
        return FALSE;
    if (lease >= 0) {
        Reader *reader = g_new(Reader, 1);

        *reader = (Reader){ check,
                            *breach,
                            aj_fd_steal(&lease),
                            g_timeout_add(CHECK_READERS_MS, check_reader, reader),
                            g_rc_box_acquire(check->run->plan->layout),
                            g_rc_box_acquire(check->run->plan->files) };
        check->readers = g_list_prepend(check->readers, reader);
    }
    return TRUE;
}

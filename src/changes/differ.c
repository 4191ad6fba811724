#include "changes/differ.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/process.h"
#include "common/tree.h"
#include "protocol/helper.h"
#include "protocol/message.h"

enum {
    /* Without a time limit, a FIFO among the jail's objects would block the helper for ever. */
    COMMITS_MS = 10000,
};

struct AjDiffer {
    const AjChanges *changes;
    char *objects; /* NULL where only texts are compared */
    GPid pid;
    int channel;
    int memory;
};

AjDiffer *aj_differ_new(const AjChanges *changes, const char *git_directory)
{
    char *objects = git_directory == NULL ? NULL : g_build_filename(git_directory, "objects", NULL);
    AjDiffer differ = { changes, objects, 0, -1, -1 };

    return g_memdup2(&differ, sizeof differ);
}

static void stop(AjDiffer *differ)
{
    aj_helper_kill(&differ->pid);
    aj_fd_clear(&differ->channel);
    aj_fd_clear(&differ->memory);
}

void aj_differ_free(AjDiffer *differ)
{
    stop(differ);
    g_free(differ->objects);
    g_free(differ);
}

static gboolean send_request(const AjDiffer *differ, AjDiffKind kind, int fd, GError **error)
{
    AjDiffMessage order = { .kind = kind };

    return aj_helper_send(differ->channel, &order, sizeof order, fd) ||
           aj_fail_errno(error, "cannot give " AJ_DIFF_NAME " its order");
}

static int open_objects(const AjDiffer *differ, AjSide side)
{
    if (differ->objects == NULL)
        return -1;
    if (side == AJ_BEFORE)
        return aj_tree_open(AT_FDCWD, differ->objects, O_PATH | O_DIRECTORY);

    const AjChange *objects = g_hash_table_lookup(differ->changes->by_path, differ->objects);
    return objects == NULL ? -1 : aj_change_open_directory(objects, side, O_PATH);
}

static gboolean start(AjDiffer *differ, GError **error)
{
    g_autofree char *program = aj_process_find_helper(AJ_DIFF_NAME, error);
    aj_autofd int users = open_objects(differ, AJ_BEFORE);
    aj_autofd int jails = open_objects(differ, AJ_AFTER);

    differ->channel = program == NULL ? -1 : aj_helper_spawn(program, NULL, &differ->pid, error);
    if (differ->channel < 0)
        return FALSE;
    differ->memory = memfd_create("diff", MFD_CLOEXEC);
    if (differ->memory < 0)
        return aj_fail_errno(error, "cannot make a file in memory for " AJ_DIFF_NAME);
    return send_request(differ, AJ_DIFF_USERS_OBJECTS, users, error) &&
           send_request(differ, AJ_DIFF_JAILS_OBJECTS, jails, error);
}

static gboolean await_reply(const AjDiffer *differ, int milliseconds, GError **error)
{
    AjDiffMessage reply;
    aj_autofd int none = -1;

    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){ differ->channel, POLLIN, 0 }, 1, milliseconds)) <=
            0 ||
        !aj_message_receive(differ->channel, &reply, sizeof reply, &none, 0))
        return aj_fail(error, AJ_DIFF_NAME " gave no answer");
    return reply.kind == AJ_DIFF_DONE ||
           aj_fail(error, AJ_DIFF_NAME " failed: %.*s", (int)sizeof reply.text, reply.text);
}

static GVariant *ask(AjDiffer *differ, AjDiffKind kind, GVariant *question, const char *type,
                     GError **error)
{
    g_autoptr(GVariant) held = g_variant_ref_sink(question);
    GVariant *answer = NULL;

    if ((differ->pid == 0 && !start(differ, error)) ||
        (!aj_fd_put_variant(differ->memory, held) &&
         !aj_fail_errno(error, "cannot hand a file to " AJ_DIFF_NAME)) ||
        !send_request(differ, kind, differ->memory, error) ||
        !await_reply(differ, kind == AJ_DIFF_COMMITS ? COMMITS_MS : -1, error))
        stop(differ);
    else if ((answer = aj_diff_get(differ->memory, type)) == NULL)
        aj_fail_errno(error, "cannot read the answer of " AJ_DIFF_NAME);
    return answer;
}

static GVariant *borrow_bytes(const GString *text)
{
    return g_variant_new_from_data(G_VARIANT_TYPE_BYTESTRING, text->str, text->len, TRUE, NULL,
                                   NULL);
}

GString *aj_differ_compare(AjDiffer *differ, AjDiffKind kind, const GString *before,
                           const GString *after, GError **error)
{
    g_autoptr(GVariant) answer =
        ask(differ, kind, g_variant_new("(@ay@ay)", borrow_bytes(before), borrow_bytes(after)),
            "ay", error);

    return answer == NULL
               ? NULL
               : g_string_new_len(g_variant_get_data(answer), (gssize)g_variant_get_size(answer));
}

GVariant *aj_differ_find_commits(AjDiffer *differ, const GPtrArray *tips, GError **error)
{
    return ask(differ, AJ_DIFF_COMMITS,
               g_variant_new_strv((const char *const *)tips->pdata, tips->len),
               AJ_DIFF_COMMITS_TYPE, error);
}

char *aj_differ_find_flaw(AjDiffer *differ, const GPtrArray *files, const GPtrArray *tips,
                          GError **error)
{
    GVariant *news =
        g_variant_new("(@as@as)", g_variant_new_strv((const char *const *)files->pdata, files->len),
                      g_variant_new_strv((const char *const *)tips->pdata, tips->len));
    g_autoptr(GVariant) answer = ask(differ, AJ_DIFF_FLAW, news, "ay", error);

    return answer == NULL ? NULL : g_variant_dup_bytestring(answer, NULL);
}

gboolean aj_differ_try(GError **error)
{
    g_autoptr(AjDiffer) differ = aj_differ_new(NULL, NULL);
    g_autoptr(GString) before = g_string_new("before\n");
    g_autoptr(GString) after = g_string_new("after\n");
    g_autoptr(GString) hunks = aj_differ_compare(differ, AJ_DIFF_HUNKS, before, after, error);

    return hunks != NULL;
}

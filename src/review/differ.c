#include "review/differ.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/helper.h"
#include "common/message.h"
#include "common/process.h"
#include "common/tree.h"

enum {
    /* A pipe among the jail's objects would keep it waiting for ever. */
    COMMITS_MS = 10000,
};

struct AjDiffer {
    const AjChanges *changes;
    GPid pid;
    int channel;
    int memory;
};

AjDiffer *aj_differ_new(const AjChanges *changes)
{
    AjDiffer differ = { changes, 0, -1, -1 };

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
    g_free(differ);
}

/* A failure to send shows when the reply is read. */
static void send_order(const AjDiffer *differ, AjDiffKind kind, int fd)
{
    aj_message_send(differ->channel, &(AjDiffMessage){ .kind = kind }, sizeof(AjDiffMessage), fd,
                    0);
}

static gboolean start(AjDiffer *differ, GError **error)
{
    g_autofree char *program = aj_process_find_helper(AJ_DIFF_NAME, error);
    g_autofree char *path = aj_review_git_path(differ->changes->review, TRUE, "objects");
    const AjChange *objects = g_hash_table_lookup(differ->changes->by_path, path);
    aj_autofd int users = aj_tree_open(AT_FDCWD, path, O_PATH | O_DIRECTORY);
    aj_autofd int jails = objects == NULL ? -1
                                          : aj_tree_open(objects->top[AJ_SIDE_JAIL],
                                                         objects->relative, O_PATH | O_DIRECTORY);

    differ->channel = program == NULL ? -1 : aj_helper_spawn(program, NULL, &differ->pid, error);
    if (differ->channel < 0)
        return FALSE;
    send_order(differ, AJ_DIFF_USERS_OBJECTS, users);
    send_order(differ, AJ_DIFF_JAILS_OBJECTS, jails);
    differ->memory = memfd_create("diff", MFD_CLOEXEC);
    return TRUE;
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

    if (differ->pid == 0 && !start(differ, error))
        return NULL;
    if (!aj_diff_put(differ->memory, held)) {
        aj_fail_errno(error, "cannot hand a file to " AJ_DIFF_NAME);
        return NULL;
    }

    send_order(differ, kind, differ->memory);
    if (!await_reply(differ, kind == AJ_DIFF_COMMITS ? COMMITS_MS : -1, error))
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

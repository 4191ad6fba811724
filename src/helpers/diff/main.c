/* agentjail-diff: compares files and reads commits for a review, confined, with libgit2. */
#include <git2.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/filter.h"
#include "common/landlock.h"
#include "common/process.h"
#include "helpers/diff/commits.h"
#include "helpers/diff/flaws.h"
#include "helpers/diff/hunks.h"
#include "protocol/diff_protocol.h"
#include "protocol/message.h"

static int receive(AjDiffMessage *order)
{
    int fd;

    if (!aj_message_receive(AJ_HELPER_CHANNEL_FD, order, sizeof *order, &fd, 0))
        _exit(0);
    return fd;
}

/* It can read the two directories of objects, and nothing else. */
static gboolean confine(int objects[2], GError **error)
{
    static const int channel = AJ_HELPER_CHANNEL_FD;
    static const struct rlimit memory = { 4UL << 30, 4UL << 30 };
    int abi = aj_landlock_abi(error);
    AjDiffMessage order;
    AjLandlock landlock;

    if (abi == 0 || !aj_landlock_begin(&landlock, abi, error))
        return FALSE;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || chdir("/") < 0 ||
        !aj_fd_close_others((const int[]){ channel, landlock.fd }, 2))
        return aj_fail_errno(error, "it cannot part from agentjail");
    setrlimit(RLIMIT_DATA, &memory); /* This fails only where the limit is lower already. */

    for (int i = 0; i < 2; i++) {
        objects[i] = receive(&order);
        if (objects[i] >= 0 &&
            !aj_landlock_allow(&landlock, objects[i], AJ_ACCESS_READ, "the objects", error))
            return FALSE;
    }
    return aj_landlock_enforce(&landlock, error) && aj_filter_load(&aj_filter_diff, NULL, error);
}

static gboolean serve(AjDiffKind kind, int memory, const int objects[2], GError **error)
{
    const char *type = kind == AJ_DIFF_COMMITS ? AJ_DIFF_TIPS_TYPE
                       : kind == AJ_DIFF_FLAW  ? AJ_DIFF_NEWS_TYPE
                                               : AJ_DIFF_SIDES_TYPE;
    g_autoptr(GVariant) question = aj_diff_get(memory, type);

    if (question == NULL)
        return aj_fail_errno(error, "it cannot read the question");

    GVariant *answer = kind == AJ_DIFF_COMMITS
                           ? aj_commits_find_new(objects[0], objects[1], question)
                       : kind == AJ_DIFF_FLAW ? aj_flaws_find(objects[0], objects[1], question)
                                              : aj_hunks_make(question, kind == AJ_DIFF_BINARY);
    if (answer == NULL)
        return aj_fail(error, "%s",
                       git_error_last() != NULL ? git_error_last()->message : "libgit2 failed");
    return aj_fd_put_variant(memory, answer) || aj_fail_errno(error, "it cannot write the answer");
}

static void reply(const GError *error)
{
    AjDiffMessage message = { .kind = error == NULL ? AJ_DIFF_DONE : AJ_DIFF_FAILED };

    g_strlcpy(message.text, error == NULL ? "" : error->message, sizeof message.text);
    if (!aj_message_send(AJ_HELPER_CHANNEL_FD, &message, sizeof message, -1, 0))
        _exit(AJ_EXIT_FAILED); /* Else each would wait for the other. */
}

int main(void)
{
    g_autoptr(GError) failure = NULL;
    int objects[2];

    if (!aj_process_is_helper())
        return AJ_EXIT_FAILED;
    if (!confine(objects, &failure) ||
        (git_libgit2_init() < 0 && !aj_fail(&failure, "libgit2 does not start"))) {
        reply(failure);
        return AJ_EXIT_FAILED;
    }

    for (;;) {
        g_autoptr(GError) error = NULL;
        AjDiffMessage order;
        aj_autofd int memory = receive(&order);

        serve(order.kind, memory, objects, &error);
        reply(error);
    }
}

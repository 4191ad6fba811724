/* agentjail-diff: compares files and reads commits for a review, confined, with libgit2. */
#include <git2.h>
#include <sys/resource.h>

#include "common/error.h"
#include "common/fd.h"
#include "helpers/diff/commits.h"
#include "helpers/diff/flaws.h"
#include "helpers/diff/hunks.h"
#include "protocol/diff_protocol.h"
#include "protocol/helper.h"

/* Afterwards the helper can read the two object directories, and nothing else. */
static gboolean start(int objects[2], GError **error)
{
    static const struct rlimit memory = { 4UL << 30, 4UL << 30 };
    AjDiffMessage order;

    setrlimit(RLIMIT_DATA, &memory); /* This fails only where the limit is lower already. */
    for (int i = 0; i < 2; i++)
        objects[i] = aj_helper_receive(&order, sizeof order);
    return aj_helper_confine(&aj_filter_diff, objects, 2, error) &&
           (git_libgit2_init() >= 0 || aj_fail(error, "libgit2 does not start"));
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
    aj_helper_reply(&message, sizeof message);
}

int main(void)
{
    g_autoptr(GError) failure = NULL;
    int objects[2];

    aj_helper_start();
    if (!start(objects, &failure)) {
        reply(failure);
        return AJ_EXIT_FAILED;
    }

    for (;;) {
        g_autoptr(GError) error = NULL;
        AjDiffMessage order;
        aj_autofd int memory = aj_helper_receive(&order, sizeof order);

        serve(order.kind, memory, objects, &error);
        reply(error);
    }
}

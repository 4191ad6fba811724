/* agentjail-diff: compares files and reads commits for a review, confined, with libgit2. */
#include <git2.h>

#include "common/error.h"
#include "helpers/diff/commits.h"
#include "helpers/diff/flaws.h"
#include "helpers/diff/hunks.h"
#include "protocol/diff_protocol.h"
#include "protocol/helper.h"
#include "protocol/request.h"

static int objects[2]; /* the user's directory and the jail's */

static GVariant *handle(guint32 kind, GVariant *question, GError **error)
{
    GVariant *answer = kind == AJ_DIFF_COMMITS
                           ? aj_commits_find_new(objects[0], objects[1], question)
                       : kind == AJ_DIFF_FLAW ? aj_flaws_find(objects[0], objects[1], question)
                                              : aj_hunks_make(question, kind == AJ_DIFF_BINARY);
    if (answer == NULL)
        aj_fail(error, "%s",
                git_error_last() != NULL ? git_error_last()->message : "libgit2 failed");
    return answer;
}

int main(void)
{
    g_autoptr(GError) failure = NULL;

    aj_request_start_helper();
    for (int i = 0; i < 2; i++)
        objects[i] = aj_request_receive_directory();
    if (aj_helper_confine(&aj_filters[AJ_FILTER_DIFF], objects, 2, &failure) &&
        git_libgit2_init() < 0)
        aj_fail(&failure, "libgit2 does not start");
    return aj_request_serve(handle, failure);
}

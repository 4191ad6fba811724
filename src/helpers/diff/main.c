/* agentjail-diff: compares files with libgit2, and reads git's objects. It is confined. */
#include <git2.h>

#include "common/error.h"
#include "helpers/diff/commits.h"
#include "helpers/diff/flaws.h"
#include "helpers/diff/hunks.h"
#include "helpers/diff/versions.h"
#include "protocol/diff_protocol.h"
#include "protocol/helper.h"
#include "protocol/request.h"

static AjObjects users;
static AjObjects jails = { .next = &users };

static GVariant *read_blob(GVariant *id)
{
    g_autoptr(GString) object = aj_objects_read(&jails, g_variant_get_bytestring(id));
    AjBytes content = aj_object_is(object, "blob ") ? aj_object_content(object) : (AjBytes){ 0 };

    return g_variant_new_maybe(
        G_VARIANT_TYPE_BYTESTRING,
        content.data == NULL || content.length > AJ_DIFF_MAX_BYTES
            ? NULL
            : g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, content.data, content.length, 1));
}

static GVariant *handle(guint32 kind, GVariant *question, GError **error)
{
    if (kind == AJ_DIFF_COMMITS)
        return aj_commits_find_new(&jails, question);
    if (kind == AJ_DIFF_FLAW)
        return aj_flaws_find(&users, &jails, question);
    if (kind == AJ_DIFF_VERSIONS)
        return aj_versions_find(&jails, question);
    if (kind == AJ_DIFF_BLOB)
        return read_blob(question);

    GVariant *answer = aj_hunks_make(question, kind == AJ_DIFF_BINARY);
    if (answer == NULL)
        aj_fail(error, "%s",
                git_error_last() != NULL ? git_error_last()->message : "libgit2 failed");
    return answer;
}

int main(void)
{
    g_autoptr(GError) failure = NULL;

    aj_request_start_helper();
    users.directory = aj_request_receive_directory();
    jails.directory = aj_request_receive_directory();
    if (aj_helper_confine(&aj_filters[AJ_FILTER_DIFF], (int[]){ users.directory, jails.directory },
                          2, &failure) &&
        git_libgit2_init() < 0)
        aj_fail(&failure, "libgit2 does not start");
    return aj_request_serve(handle, failure);
}

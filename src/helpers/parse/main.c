/* agentjail-parse: parses what a jail wrote, with no access to files, sockets or processes. */
#include <jansson.h>

#include "common/error.h"
#include "helpers/parse/parsers.h"
#include "protocol/helper.h"
#include "protocol/request.h"

static GVariant *handle(guint32 kind, GVariant *question, GError **error)
{
    if (kind >= AJ_PARSE_KIND_COUNT ||
        !g_variant_is_of_type(question, G_VARIANT_TYPE(AJ_PARSE_QUESTION_TYPE))) {
        aj_fail(error, "it does not know the question");
        return NULL;
    }

    g_autoptr(GVariant) bytes = NULL;
    g_auto(GStrv) arguments = NULL;

    g_variant_get(question, "(@ay^aay)", &bytes, &arguments);

    g_autoptr(GString) input =
        g_string_new_len(g_variant_get_data(bytes), (gssize)g_variant_get_size(bytes));
    g_auto(GStrv) answer = aj_parsers[kind](input, arguments);

    return g_variant_new_maybe(
        G_VARIANT_TYPE_BYTESTRING_ARRAY,
        answer == NULL ? NULL : g_variant_new_bytestring_array((const char *const *)answer, -1));
}

int main(void)
{
    g_autoptr(GError) failure = NULL;

    aj_request_start_helper();
    json_object_seed(0); /* Later it could not open /dev/urandom. */
    aj_helper_confine(&aj_filters[AJ_FILTER_PARSE], NULL, 0, &failure);
    return aj_request_serve(handle, failure);
}

/* Replaces protocol/parse_client.c, so that the parsers run in the process that is fuzzed. */
#include "fuzz.h"
#include "helpers/parse/parsers.h"
#include "protocol/parse_client.h"

GStrv aj_parse(AjParseKind kind, const void *input, gsize length, const char *const *arguments)
{
    g_autoptr(GString) text = g_string_new_len(input, (gssize)length);

    return aj_parsers[kind](text, arguments != NULL ? (char **)arguments : (char *[]){ NULL });
}

/* No input may make a parser give an answer that its caller rejects. */
void aj_parse_reject(void)
{
    require(FALSE);
}

gboolean aj_parse_check(GError **error)
{
    (void)error;
    return TRUE;
}

void aj_parse_stop(void)
{
}

GStrv aj_parse_apart(AjParseKind kind, const GString *input, GStrv arguments,
                     G_GNUC_UNUSED GError **error)
{
    return aj_parse(kind, input->str, input->len, (const char *const *)arguments);
}

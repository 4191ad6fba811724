/* What a client sends first, as a TLS hello. */
#include "broker/opening.h"
#include "fuzz.h"

static AjOpening inspect(AjBytes input, gsize length)
{
    g_autofree char *other = NULL;
    AjOpening verdict = aj_tls_hello_inspect(input.data, length, "example.org", &other);

    require(other == NULL || (verdict == AJ_OPENING_REFUSED && g_utf8_validate(other, -1, NULL)));
    return verdict;
}

void fuzz(AjBytes input)
{
    AjOpening whole = inspect(input, input.length);

    /* How the bytes are cut into packets must not change the verdict. */
    for (gsize length = 0; length < input.length; length += 1 + length / 4) {
        AjOpening early = inspect(input, length);

        require(early == whole || early == AJ_OPENING_UNDECIDED || early == AJ_OPENING_INCOMPLETE);
    }
}

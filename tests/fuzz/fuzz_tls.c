/* What a client sends first, as a TLS hello. */
#include "fuzz.h"
#include "helpers/broker/server_name.h"

static AjServerNameCheck inspect(AjBytes input, gsize length)
{
    g_autofree char *other = NULL;
    AjServerNameCheck verdict = aj_tls_hello_inspect(input.data, length, "example.org", &other);

    require(other == NULL ||
            (verdict == AJ_SERVER_NAME_REFUSED && g_utf8_validate(other, -1, NULL)));
    return verdict;
}

void fuzz(AjBytes input)
{
    AjServerNameCheck whole = inspect(input, input.length);

    /* How the bytes are cut into packets must not change the verdict. */
    for (gsize length = 0; length < input.length; length += 1 + length / 4) {
        AjServerNameCheck early = inspect(input, length);

        require(early == whole || early == AJ_SERVER_NAME_UNDECIDED ||
                early == AJ_SERVER_NAME_INCOMPLETE);
    }
}

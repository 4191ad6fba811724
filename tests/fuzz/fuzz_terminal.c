/* What a jail prints on its terminal, and what the user's terminal sends back. */
#include "console/key_presses.h"
#include "console/output_filter.h"
#include "fuzz.h"

static GString *filtered(const char *output, gsize length, gsize piece, gboolean may_copy)
{
    AjOutputFilter filter = { 0 };
    GString *shown = g_string_new(NULL);

    for (gsize at = 0; at < length; at += piece)
        aj_output_filter(&filter, output + at, MIN(piece, length - at), may_copy, shown);
    return shown;
}

static gboolean has(const GString *shown, const char *code)
{
    return memmem(shown->str, shown->len, code, strlen(code)) != NULL;
}

void fuzz(AjBytes input)
{
    g_autoptr(GString) output = string_of(input);
    AjKeyPresses presses = { 0 };

    aj_key_presses_note(&presses, (const char *)input.data, input.length, 0);
    for (gboolean may_copy = FALSE; may_copy <= TRUE; may_copy++) {
        g_autoptr(GString) whole = filtered(output->str, output->len, output->len, may_copy);
        g_autoptr(GString) split = filtered(output->str, output->len, 1, may_copy);
        g_autoptr(GString) again = filtered(whole->str, whole->len, whole->len, may_copy);

        require(g_string_equal(whole, split));
        /* Dropping a code must not make another. */
        require(g_string_equal(whole, again));
        require(!has(whole, "\033]52;c;?") && !has(whole, "\033[21t") && !has(whole, "\033P@") &&
                !has(whole, "\xc2\x9d") && (may_copy || !has(whole, "\033]52;")));
    }
}

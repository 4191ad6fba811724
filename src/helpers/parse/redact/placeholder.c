#include "helpers/parse/redact/placeholder.h"

#include "common/text.h"
#include "helpers/parse/redact/looks.h"
#include "helpers/parse/redact/scan.h"
#include "policy/secret_names.h"

enum {
    MIN_LENGTH = 16, /* long enough to be unique */
    MIN_LENGTH_FOR_LONG_MARK = 36,
};

static void append_noise(GString *text, const char *seed, const char *alphabet, gsize count)
{
    guint8 digest[32];

    for (gsize i = 0; i < count; i++) {
        if (i % sizeof digest == 0) {
            g_autoptr(GChecksum) hash = g_checksum_new(G_CHECKSUM_SHA256);
            g_autofree char *block = g_strdup_printf("%zu %s", i, seed);

            g_checksum_update(hash, (const guint8 *)block, -1);
            g_checksum_get_digest(hash, digest, &(gsize){ sizeof digest });
        }
        g_string_append_c(text, alphabet[digest[i % sizeof digest] % strlen(alphabet)]);
    }
}

static void append_uuid(GString *text, const char *seed)
{
    static const char form[] = "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx";

    append_noise(text, seed, "0123456789abcdef", strlen(form));
    for (gsize i = 0; form[i] != '\0'; i++)
        if (form[i] != 'x')
            text->str[text->len - strlen(form) + i] = form[i];
}

/* Letters and digits are right for both alphabets of base64, and for most tokens. */
static void append_marked(GString *text, const char *seed, const char *value)
{
    gboolean is_base64 = aj_text_matches("([-\\w+/]{4}){4,}+([-\\w+/]{2}==|[-\\w+/]{3}=)", value);
    const char *padding = is_base64 ? strchr(value, '=') : "";
    gsize length = MAX(strlen(value) - strlen(padding), MIN_LENGTH);
    /* Claude Code knows a key by its last 20 characters, and asks about each new one. */
    const char *mark = length >= MIN_LENGTH_FOR_LONG_MARK ? "agentjailplaceholder" : "agentjail";
    gsize start = text->len;

    /* A strict decoder wants the spare bits before the padding to be zero, as in "A". */
    append_noise(text, seed, G_CSET_a_2_z G_CSET_DIGITS, length - strlen(mark) - is_base64);
    g_string_append_printf(text, "%s%s%s", mark, is_base64 ? "A" : "", padding);
    if (aj_text_matches("[A-Z\\d]{16,}", value))
        for (gsize i = start; i < text->len; i++)
            text->str[i] = g_ascii_toupper(text->str[i]);
}

/* Some issuers put a key into a JWT's payload, which then must not stay. */
static gsize harmless_claims_length(const char *value)
{
    gsize length = aj_jwt_claims_length(value);

    if (length == 0)
        return 0;

    const char *start = strchr(value, '.') + 1;
    g_autofree char *payload = g_strdup_printf("%.*s==", (int)strcspn(start, "."), start);
    g_autoptr(GArray) finds = aj_finds_new();
    gsize size;

    g_base64_decode_inplace(g_strdelimit(g_strdelimit(payload, "-", '+'), "_", '/'), &size);
    payload[size] = '\0';
    aj_scan(finds, payload, AJ_SCAN_SETTING);
    return finds->len == 0 ? length : 0;
}

char *aj_make_placeholder(const char *seed, const char *value, gboolean is_number)
{
    gsize prefix = g_str_has_prefix(value, "base64:") ? strlen("base64:")
                   : aj_text_matches("0x[[:xdigit:]]{16,}", value)
                       ? strlen("0x")
                       : MAX(harmless_claims_length(value), aj_secret_prefix_length(value));
    GString *text = g_string_new_len(value, (gssize)prefix);
    const char *body = value + prefix;

    if (is_number)
        append_noise(text, seed, "123456789", MIN_LENGTH);
    else if (aj_text_matches("[[:xdigit:]]{8}(-[[:xdigit:]]{4}){4}[[:xdigit:]]{8}", body))
        append_uuid(text, seed);
    else if (aj_text_matches("[[:xdigit:]]{16,}", body))
        append_noise(text, seed, "0123456789abcdef", strlen(body));
    else
        append_marked(text, seed, body);
    return g_string_free(text, FALSE);
}

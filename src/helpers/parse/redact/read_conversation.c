/* An agent's conversation, as lines of JSON. Only its strings matter, so it need not be whole. */
#include "helpers/parse/parsers.h"
#include "helpers/parse/redact/document.h"
#include "helpers/parse/redact/looks.h"
#include "policy/secret_names.h"

enum {
    MIN_BLOB_LENGTH = 128,
    MAX_HEAD_QUOTES = 20000,
};

static const char *find_closing_quote(const char *at)
{
    while (*(at += strcspn(at, "\"\\\n")) == '\\')
        at += at[1] != '\0' ? 2 : 1;
    return at;
}

static AjFieldKind choose_kind(const AjName *name)
{
    return aj_rank_name(name->key) == AJ_NAME_SECRET ? AJ_FIELD_VALUE : AJ_FIELD_CODE;
}

gboolean aj_read_conversation(AjDocument *document)
{
    const AjName *name = document->root;

    for (const char *quote; (quote = strchr(document->at, '"')) != NULL;) {
        const char *end = find_closing_quote(quote + 1);
        gsize length = end - quote - 1;

        document->at = quote + 1;
        if (*end == '"' && end[1] == ':') {
            name = aj_document_name(document, document->root, document->at, length);
        } else {
            /* An image or a signature must stay whole, and may hold a token's prefix by chance. */
            if (length < MIN_BLOB_LENGTH || aj_secret_prefix_length(document->at) > 0 ||
                choose_kind(name) == AJ_FIELD_VALUE ||
                !aj_consists_of(document->at, end, AJ_ALPHANUMERIC "+/=-_:;,")) {
                aj_document_begin(document, choose_kind(name), name);
                aj_document_take_escaped(document, end);
            }
            name = document->root;
        }
        document->at = end + (*end != '\0');
    }
    return TRUE;
}

GStrv aj_parse_conversation(const GString *input, char **arguments)
{
    const char *end = input->str;

    /* The members come early, and millions of strings would take seconds to read. */
    for (int i = 0; i < MAX_HEAD_QUOTES && *end != '\0'; i++)
        end = strchrnul(end + 1, '"');

    g_autofree char *head = g_strndup(input->str, end - input->str);
    g_autoptr(AjDocument) document = aj_document_new(head);
    g_autoptr(GStrvBuilder) answer = g_strv_builder_new();

    aj_read_conversation(document);
    for (; *arguments != NULL; arguments++) {
        const char *value = "";

        for (guint i = 0; *value == '\0' && i < document->fields->len; i++) {
            const AjField *field = document->fields->pdata[i];

            if (strcmp(field->name->key, *arguments) == 0 && *field->end == '"')
                value = field->text->str;
        }
        g_strv_builder_add(answer, value);
    }
    return g_strv_builder_end(answer);
}

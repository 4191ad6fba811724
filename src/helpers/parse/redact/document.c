#include "helpers/parse/redact/document.h"

enum {
    MAX_KEY_LENGTH = 4096,
};

static void field_free(gpointer data)
{
    AjField *field = data;

    g_string_free(field->text, TRUE);
    g_free(field);
}

AjDocument *aj_document_new(const char *text)
{
    AjDocument *document = g_new(AjDocument, 1);

    *document = (AjDocument){
        .text = text,
        .at = text + (g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0),
        .roles = g_malloc0(strlen(text) + 1),
        .fields = g_ptr_array_new_with_free_func(field_free),
        .names = g_ptr_array_new_with_free_func(g_free),
    };
    document->root = aj_document_name(document, NULL, "", 0);
    return document;
}

void aj_document_free(AjDocument *document)
{
    g_free(document->roles);
    g_ptr_array_unref(document->fields);
    g_ptr_array_unref(document->names);
    g_free(document);
}

AjName *aj_document_name(AjDocument *document, const AjName *parent, const char *key, gsize length)
{
    /* A key is looked at for each value beneath it, so a huge one counts as none. */
    if (length > MAX_KEY_LENGTH)
        length = 0;

    AjName *name = g_malloc0(sizeof(AjName) + length + 1);
    name->parent = parent;
    memcpy(name->key, key, length);
    g_ptr_array_add(document->names, name);
    return name;
}

AjField *aj_document_begin(AjDocument *document, AjFieldKind kind, const AjName *name)
{
    AjField *field = g_new(AjField, 1);

    *field = (AjField){ kind, name, document->at, document->at, g_string_new(NULL) };
    g_ptr_array_add(document->fields, field);
    return field;
}

static void take(AjDocument *document, gsize length, const char *decoded, gsize decoded_length)
{
    AjField *field = document->fields->pdata[document->fields->len - 1];
    guint8 *roles = document->roles + (document->at - document->text);

    memset(roles, AJ_BYTE_ESCAPE, length - decoded_length);
    memset(roles + length - decoded_length, AJ_BYTE_TEXT, decoded_length);
    g_string_append_len(field->text, decoded, (gssize)decoded_length);
    field->end = document->at += length;
}

void aj_document_take(AjDocument *document, gsize length)
{
    take(document, length, document->at, length);
}

void aj_document_take_escape(AjDocument *document, gsize length, const char *decoded)
{
    take(document, length, decoded, strlen(decoded));
}

void aj_document_add(AjDocument *document, AjFieldKind kind, const AjName *name, gsize length)
{
    aj_document_begin(document, kind, name);
    aj_document_take(document, length);
}

/* An escape that is not known stands for itself, as in a Windows path. */
static void take_backslash(AjDocument *document, const char *end)
{
    static const char letters[] = "nrtbf\\\"/$";
    static const char characters[] = "\n\r\t\b\f\\\"/$";
    const char *at = document->at;
    const char *letter = at + 1 < end ? strchr(letters, at[1]) : NULL;
    gssize length = at[1] == 'u' ? 6 : at[1] == 'U' ? 10 : 0;
    gunichar character = 0;
    char decoded[8] = "";

    for (gssize i = 2; i < length; i++) {
        if (at + i >= end || !g_ascii_isxdigit(at[i]))
            length = 0;
        else
            character = character << 4 | g_ascii_xdigit_value(at[i]);
    }

    if (letter != NULL) {
        *decoded = characters[letter - letters];
        aj_document_take_escape(document, 2, decoded);
    } else if (length > 0 && character != 0 && g_unichar_validate(character)) {
        g_unichar_to_utf8(character, decoded);
        aj_document_take_escape(document, length, decoded);
    } else {
        aj_document_take(document, 1);
    }
}

void aj_document_take_escaped(AjDocument *document, const char *end)
{
    while (document->at < end) {
        const char *backslash = memchr(document->at, '\\', end - document->at);

        aj_document_take(document, (backslash != NULL ? backslash : end) - document->at);
        if (backslash != NULL)
            take_backslash(document, end);
    }
}

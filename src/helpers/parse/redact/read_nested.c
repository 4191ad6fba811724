/*
 * Reads JSON, with comments, and TOML, which Terraform's variables also fit. Their values have
 * nearly one grammar. jansson decides what is JSON, but cannot tell where in the file a value is.
 * Debian 12's TOML libraries are C++, and toml++ keeps neither comments nor places inside strings.
 */
#include <jansson.h>

#include "common/text.h"
#include "helpers/parse/merge.h"
#include "helpers/parse/redact/document.h"
#include "helpers/parse/redact/looks.h"

enum {
    MAX_DEPTH = 256,
};

typedef struct {
    AjDocument *document;
    GHashTable *tables; /* by parent and key, since TOML can return to a table; NULL for JSON */
} Reader;

static void skip_space(AjDocument *document)
{
    for (;;) {
        const char *at = document->at += strspn(document->at, " \t\r\n");
        const char *close = at[0] == '/' && at[1] == '*' ? strstr(at + 2, "*/") : NULL;

        if (close != NULL)
            aj_document_add(document, AJ_FIELD_COMMENT, document->root, close - at);
        else if (*at == '#' || (at[0] == '/' && at[1] == '/'))
            aj_document_add(document, AJ_FIELD_COMMENT, document->root, strcspn(at, "\r\n"));
        else
            return;
        document->at += close != NULL ? 2 : 0;
    }
}

static gboolean accept(AjDocument *document, char character)
{
    skip_space(document);
    if (*document->at != character)
        return FALSE;
    document->at++;
    return TRUE;
}

static AjField *read_string(AjDocument *document, AjFieldKind kind, const AjName *name)
{
    const char *at = document->at;
    char quote = *at;
    int quotes = at[1] == quote && at[2] == quote ? 3 : 1;
    const char *end = at + quotes;

    for (; strncmp(end, at, quotes) != 0 || (quotes == 3 && end[3] == quote); end++) {
        end += quote == '"' && *end == '\\';
        if (*end == '\0' || (*end == '\n' && quotes == 1))
            return NULL;
    }

    document->at += quotes;
    if (quotes == 3)
        document->at += g_str_has_prefix(document->at, "\r\n") ? 2 : *document->at == '\n';

    AjField *field = aj_document_begin(document, kind, name);
    if (quote == '"')
        aj_document_take_escaped(document, end);
    else
        aj_document_take(document, end - document->at);
    document->at += quotes;
    return field;
}

static const AjName *find_table(Reader *reader, const AjName *parent, const GString *key,
                                gboolean is_new)
{
    g_autofree char *path =
        reader->tables == NULL ? NULL : g_strdup_printf("%p %s", (void *)parent, key->str);
    const AjName *name = path == NULL || is_new ? NULL : g_hash_table_lookup(reader->tables, path);

    if (name == NULL)
        name = aj_document_name(reader->document, parent, key->str, key->len);
    if (path != NULL)
        g_hash_table_insert(reader->tables, g_steal_pointer(&path), (gpointer)name);
    return name;
}

/* Reads a key, which may be dotted. With `is_new`, it begins another table of an array. */
static const AjName *read_key(Reader *reader, const AjName *name, gboolean is_new)
{
    AjDocument *document = reader->document;

    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        skip_space(document);

        gsize bare = aj_skip_word(document->at) - document->at;
        AjField *key = NULL;

        if (*document->at == '"' || *document->at == '\'') {
            key = read_string(document, AJ_FIELD_KEY, name);
        } else if (bare > 0) {
            key = aj_document_begin(document, AJ_FIELD_KEY, name);
            aj_document_take(document, bare);
        }
        if (key == NULL)
            return NULL;

        gboolean is_last = !accept(document, '.');
        name = find_table(reader, name, key->text, is_new && is_last);
        if (is_last)
            return name;
    }
    return NULL;
}

/* A number, a flag or a date. Any other bare word could be a secret that lacks its quotes. */
static gboolean read_scalar(Reader *reader, const AjName *name)
{
    static const char scalar[] = "true|false|null|[-+]?(inf|nan|\\d[-+:.\\d_eEtTzZ ]*)|"
                                 "0[xob][[:xdigit:]_]+";
    AjDocument *document = reader->document;
    gsize length = strcspn(document->at, ",]}#/\r\n");

    while (length > 0 && g_ascii_isspace(document->at[length - 1]))
        length--;

    const AjField *field = aj_document_begin(document, AJ_FIELD_NUMBER, name);
    aj_document_take(document, length);
    return reader->tables == NULL ? length > 0 : aj_text_matches(scalar, field->text->str);
}

static gboolean read_member(Reader *reader, const AjName *table, int depth);

static gboolean read_value(Reader *reader, const AjName *name, AjFieldKind kind, int depth)
{
    AjDocument *document = reader->document;
    char close = accept(document, '{') ? '}' : accept(document, '[') ? ']' : '\0';

    if (close == '\0' && (*document->at == '"' || *document->at == '\''))
        return read_string(document, kind, name) != NULL;
    if (close == '\0')
        return read_scalar(reader, name);

    /* The tables of one array are not each other's neighbours. */
    if (kind == AJ_FIELD_ITEM)
        name = aj_document_name(document, name->parent, name->key, strnlen(name->key, 64));
    while (!accept(document, close)) {
        if (depth == MAX_DEPTH ||
            !(close == '}' ? read_member(reader, name, depth + 1)
                           : read_value(reader, name, AJ_FIELD_ITEM, depth + 1)))
            return FALSE;
        accept(document, ',');
    }
    return TRUE;
}

static gboolean read_member(Reader *reader, const AjName *table, int depth)
{
    const AjName *name = read_key(reader, table, FALSE);

    return name != NULL && (accept(reader->document, ':') || accept(reader->document, '=')) &&
           read_value(reader, name, AJ_FIELD_VALUE, depth);
}

/* JavaScript writes half of a surrogate pair where it has cut a string, and jansson refuses it. */
static gboolean is_json(AjDocument *document)
{
    const char *start = document->at;
    g_autofree char *strict = g_strdup(start);
    json_error_t error;

    aj_json_make_strict(strict);
    for (char *at = strict; *at != '\0'; at++) {
        if (*at == '\\' && at[1] != '\0' && *++at == 'u')
            *at = 'n';
        else if (*at & 0x80)
            *at = 'x';
    }
    if (strict[strspn(strict, " \t\r\n")] == '\0')
        return TRUE;

    json_t *value = json_loads(strict, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, &error);
    if (value == NULL)
        document->at = start + strnlen(start, MAX(error.position, 1) - 1);
    json_decref(value);
    return value != NULL;
}

gboolean aj_read_json(AjDocument *document)
{
    Reader reader = { document, NULL };

    if (!is_json(document))
        return FALSE;
    skip_space(document);
    if (*document->at != '\0' && !read_value(&reader, document->root, AJ_FIELD_VALUE, 0))
        return FALSE;
    skip_space(document);
    return *document->at == '\0';
}

gboolean aj_read_toml(AjDocument *document)
{
    g_autoptr(GHashTable) tables = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Reader reader = { document, tables };
    const AjName *table = document->root;

    for (skip_space(document); *document->at != '\0'; skip_space(document)) {
        if (accept(document, '[')) {
            gboolean is_array = accept(document, '[');

            table = read_key(&reader, document->root, is_array);
            if (table == NULL || !accept(document, ']') || (is_array && !accept(document, ']')))
                return FALSE;
        } else if (!read_member(&reader, table, 0)) {
            return FALSE;
        }
    }
    return TRUE;
}

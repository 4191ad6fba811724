/*
 * Reads the formats with one setting to a line: dotenv, and INI with its kin, such as .npmrc and
 * Java's properties. Neither has a standard, so these take what any common reader takes.
 */
#include "common/text.h"
#include "helpers/parse/redact/document.h"

#define NAME_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_.-"

/* Text that was pasted from a web page can have no-break spaces. */
static const char *skip_blanks(const char *at)
{
    while ((*at != '\0' && strchr(" \t\f\v", *at) != NULL) || (at[0] == '\xc2' && at[1] == '\xa0'))
        at += *at == '\xc2' ? 2 : 1;
    return at;
}

static const char *line_end(const char *at)
{
    return at + strcspn(at, "\r\n");
}

static const char *trim_end(const char *start, const char *end)
{
    while (end > start && g_ascii_isspace(end[-1]))
        end--;
    return end;
}

static gboolean find_next_line(AjDocument *document)
{
    while (*(document->at = skip_blanks(document->at)) == '\r' || *document->at == '\n')
        document->at++;
    return *document->at != '\0';
}

static void read_comment(AjDocument *document)
{
    aj_document_add(document, AJ_FIELD_COMMENT, document->root,
                    line_end(document->at) - document->at);
}

/*
 * Returns the quote that ends the value at `at`. Returns `at` itself if the value only begins with
 * a quotation, and NULL if the quote is never closed.
 */
static const char *find_closing_quote(const char *at, gboolean may_span_lines)
{
    const char *last = trim_end(at, line_end(at)) - 1;
    const char *close = at + 1;

    for (; *close != *at; close++) {
        close += close[0] == '\\' && (close[1] == *at || close[1] == '\\');
        if (*close == '\0' || (close > last && !may_span_lines))
            break;
    }

    gboolean is_closed = *close == *at;
    if (is_closed && strchr("#;\r\n", *skip_blanks(close + 1)) != NULL)
        return close;
    /* As in "{"a": 1}" and 'C:\'. */
    if (last > at && *last == *at)
        return last;
    return is_closed && close <= last ? at : NULL;
}

/* A secret may hold a comment's mark, so that needs a blank before it, and in INI one after it. */
static const char *find_comment(const char *at, gboolean is_ini)
{
    const char *end = line_end(at);

    for (; at < end; at++)
        if (g_ascii_isspace(at[-1]) && (*at == '#' || (is_ini && *at == ';')) &&
            (!is_ini || at[1] == ' '))
            break;
    return at;
}

/* Reads from after the separator to the end of the value's last line. */
static gboolean read_value(AjDocument *document, const AjName *name, gboolean is_ini,
                           gboolean may_span_lines)
{
    const char *start = document->at = skip_blanks(document->at);
    gboolean has_quote = *start == '"' || *start == '\'' || *start == '`';
    const char *close = has_quote ? find_closing_quote(start, may_span_lines) : start;

    if (close == NULL && may_span_lines)
        return FALSE;
    if (close == NULL || close == start) {
        const char *end = trim_end(start, find_comment(start, is_ini));

        /* A backslash continues a property on the next line. */
        end -= is_ini && end > start && end[-1] == '\\';
        aj_document_add(document, AJ_FIELD_VALUE, name, end - start);
    } else {
        document->at++;
        aj_document_begin(document, AJ_FIELD_VALUE, name);
        if (*start == '"')
            aj_document_take_escaped(document, close);
        else
            aj_document_take(document, close - document->at);
        document->at++;
    }
    read_comment(document);
    return TRUE;
}

/* Returns the separator of the assignment at `at`, or NULL. */
static const char *find_variable(const char *at, const char **name, gsize *length)
{
    static const char *const keywords[] = { "export", "set", "declare -x", "readonly" };

    for (gsize i = 0; i < G_N_ELEMENTS(keywords); i++) {
        gsize size = strlen(keywords[i]);

        if (g_ascii_strncasecmp(at, keywords[i], size) == 0 &&
            g_ascii_isalpha(*skip_blanks(at + size)) && skip_blanks(at + size) > at + size)
            at = skip_blanks(at + size);
    }
    *name = at;
    *length = strspn(at, NAME_CHARACTERS);
    at = skip_blanks(at + *length);
    return *length > 0 && (*at == '=' || (*at == ':' && at[1] != '/')) ? at : NULL;
}

/* Readers skip such a line, but it may be the rest of a secret. */
static void read_stray_line(AjDocument *document)
{
    static const char harmless[] = "[A-Z][A-Z_]*|\\[.*\\]|(//|;|(\\.|source|set|unset|export|if|"
                                   "elif|use|layout|dotenv\\w*|PATH_add) ).*|then|else|fi|dotenv";
    const char *end = trim_end(document->at, line_end(document->at));
    g_autofree char *line = g_strndup(document->at, end - document->at);

    if (aj_text_matches(harmless, line))
        read_comment(document);
    else
        aj_document_add(document, AJ_FIELD_VALUE, document->root, end - document->at);
}

gboolean aj_read_dotenv(AjDocument *document)
{
    while (find_next_line(document)) {
        gboolean is_comment = *document->at == '#';
        const char *key;
        gsize length;
        const char *separator =
            find_variable(skip_blanks(document->at + strspn(document->at, "#")), &key, &length);

        if (is_comment && (separator == NULL || *separator != '=')) {
            read_comment(document);
        } else if (separator == NULL) {
            read_stray_line(document);
        } else {
            /* The mark keeps a line that is commented out apart from the one in force. */
            g_autofree char *marked = g_strdup_printf("#%.*s", (int)length, key);
            const AjName *name = aj_document_name(document, document->root, marked + !is_comment,
                                                  length + is_comment);

            /* The last line of unquoted base64 looks like a name and its "=". */
            aj_document_add(document, AJ_FIELD_COMMENT, name, separator - document->at);
            document->at++;
            if (!read_value(document, name, FALSE, !is_comment))
                return FALSE;
        }
    }
    return TRUE;
}

/* npm has keys such as //host:port/:_authToken and @scope:registry. A URL has no separator. */
static const char *find_separator(const char *at)
{
    const char *separator = at + strcspn(at, *at == '/' || *at == '@' ? "=\r\n" : "=:\r\n");

    return *separator == '=' || (*separator == ':' && strncmp(separator, "://", 3) != 0) ? separator
                                                                                         : NULL;
}

static const AjName *read_key(AjDocument *document, const AjName *section, const char *end)
{
    const char *key = document->at;
    const char *colon = *key == '/' ? memrchr(key, ':', end - key) : NULL;

    if (colon != NULL) {
        section = aj_document_name(document, section, key, colon - key);
        key = colon + 1;
    }
    aj_document_add(document, AJ_FIELD_KEY, section, end - document->at);

    AjName *name = aj_document_name(document, section, key, trim_end(key, end) - key);
    name->url = colon != NULL ? section->key : NULL;
    return name;
}

gboolean aj_read_ini(AjDocument *document)
{
    const AjName *section = document->root;
    const AjName *name = NULL;
    gboolean is_continued = FALSE;

    while (find_next_line(document)) {
        const char *at = document->at;
        const char *separator = find_separator(at);
        gsize length = strcspn(at, "]\r\n");

        is_continued |= name != NULL && separator == NULL && (at[-1] == ' ' || at[-1] == '\t');
        if (strchr("#;!", *at) != NULL) {
            read_comment(document);
            continue;
        }
        if (*at == '[' && !is_continued) {
            if (at[length] != ']')
                return FALSE;
            section = aj_document_name(document, document->root, at + 1, length - 1);
            name = NULL;
            aj_document_add(document, AJ_FIELD_KEY, section, length + 1);
            read_comment(document);
            continue;
        }

        /* Java and Yarn also take a blank for the separator. */
        if (!is_continued) {
            name = read_key(document, section,
                            separator != NULL ? separator : at + strcspn(at, " \t\r\n"));
            document->at += separator != NULL;
        } else {
            /* A jail may have put the key above this line, so the key must not bind it. */
            g_autofree char *marked = g_strdup_printf("#%.64s", name->key + (*name->key == '#'));

            name = aj_document_name(document, section, marked, strlen(marked));
        }
        read_value(document, name, TRUE, FALSE);
        is_continued = document->at[-1] == '\\';
    }
    return TRUE;
}

/* Only the scanner looks at a script, so that all of its code stays. */
gboolean aj_read_script(AjDocument *document)
{
    aj_document_add(document, AJ_FIELD_SCRIPT, document->root, strlen(document->at));
    return TRUE;
}

gboolean aj_read_code(AjDocument *document)
{
    aj_document_add(document, AJ_FIELD_CODE, document->root, strlen(document->at));
    return TRUE;
}

/* Text of no known format may be a bare key, so it loses its random words as a comment does. */
gboolean aj_read_text(AjDocument *document)
{
    aj_document_add(document, AJ_FIELD_COMMENT, document->root, strlen(document->at));
    return TRUE;
}

#include "policy/line.h"

#include "common/error.h"

/* Text pasted from a web page or a chat often has curly quotes. */
static const struct {
    const char *open;
    const char *close;
} quotes[] = { { "\"", "\"" }, { "'", "'" }, { "“", "”" }, { "‘", "’" } };

static gboolean is_space_at(const char *text)
{
    if ((guchar)*text < 0x80)
        return g_ascii_isspace(*text);

    gunichar character = g_utf8_get_char(text);

    /* The last two are invisible: a byte-order mark and a zero-width space. */
    return g_unichar_isspace(character) || character == 0xfeff || character == 0x200b;
}

static char *trim(const char *start, const char *end)
{
    while (start < end && is_space_at(start))
        start = g_utf8_next_char(start);
    while (start < end && is_space_at(g_utf8_prev_char(end)))
        end = g_utf8_prev_char(end);
    return g_strndup(start, end - start);
}

/* The length of the quotation that starts here, or 0. *mark is the length of each quote. */
static gsize quotation_length(const char *text, gsize *mark)
{
    for (gsize i = 0; i < G_N_ELEMENTS(quotes); i++) {
        if (*text != *quotes[i].open || !g_str_has_prefix(text, quotes[i].open))
            continue;
        *mark = strlen(quotes[i].open);

        const char *close = strstr(text + *mark, quotes[i].close);
        return close == NULL ? 0 : close + *mark - text;
    }
    return 0;
}

/*
 * Finds the first '=', or with `comment` the first comment, outside quotes. Returns the end if
 * there is none. A quote opens only at the start of a word, so an apostrophe is just a letter.
 */
static const char *find_unquoted(const char *text, gboolean comment)
{
    gboolean after_space = TRUE;
    gboolean after_equals = FALSE;

    while (*text != '\0') {
        if (g_ascii_isalnum(*text)) {
            after_space = after_equals = FALSE;
            text++;
            continue;
        }

        gsize mark;
        gsize quoted = after_space || after_equals ? quotation_length(text, &mark) : 0;

        if (comment ? after_space && (*text == '#' || *text == ';') : *text == '=')
            break;
        after_space = is_space_at(text);
        after_equals = *text == '=';
        text = quoted > 0 ? text + quoted : g_utf8_next_char(text);
    }
    return text;
}

char *aj_line_unquote(const char *text)
{
    g_autofree char *trimmed = trim(text, text + strlen(text));
    gsize mark = 0;
    gsize quoted = quotation_length(trimmed, &mark);

    if (quoted == 0 || trimmed[quoted] != '\0')
        return g_steal_pointer(&trimmed);
    return g_strndup(trimmed + mark, quoted - 2 * mark);
}

GStrv aj_line_split_list(const char *text)
{
    g_auto(GStrv) written = g_strsplit(text, ",", -1);
    g_autoptr(GStrvBuilder) items = g_strv_builder_new();

    for (char **each = written; *each != NULL; each++) {
        g_autofree char *item = aj_line_unquote(*each);

        if (*item != '\0')
            g_strv_builder_add(items, item);
    }
    return g_strv_builder_end(items);
}

char *aj_line_first_word(const char *text, const char **rest)
{
    *rest = text;
    while (**rest != '\0' && !is_space_at(*rest))
        *rest = g_utf8_next_char(*rest);
    return g_strndup(text, *rest - text);
}

char *aj_line_normalize_words(const char *text)
{
    const char *rest;
    g_autofree char *first = aj_line_first_word(text, &rest);
    if (*rest == '\0')
        return g_ascii_strdown(first, -1);

    g_autofree char *second = aj_line_unquote(rest);
    g_autofree char *joined = g_strjoin(" ", first, *second == '\0' ? NULL : second, NULL);

    return g_ascii_strdown(joined, -1);
}

static gboolean fail_encoding(GError **error)
{
    return aj_fail(error, "this is not valid UTF-8; save it as UTF-8");
}

gboolean aj_line_split(const char *text, AjLine *line, GError **error)
{
    if (!g_utf8_validate(text, -1, NULL))
        return fail_encoding(error);

    const char *equals = find_unquoted(text, FALSE);
    if (*equals == '\0')
        return aj_fail(error, "there is no '=' in '%.80s'; write SUBJECT = VERDICT", text);

    g_autofree char *subject = trim(text, equals);
    line->subject = aj_line_unquote(subject);
    line->value = trim(equals + 1, equals + strlen(equals));

    if ((*subject == '"' || *subject == '\'') && strcmp(subject, line->subject) == 0)
        return aj_fail(error, "the quotes in %.80s do not go around all of it; quote the whole",
                       subject);
    if (*line->subject == '\0')
        return aj_fail(error, "there is nothing before the '='; write SUBJECT = VERDICT");
    return TRUE;
}

gboolean aj_line_parse(const char *text, AjLine *line, GError **error)
{
    /* Invalid UTF-8 is harmless in a comment, but a misread path in a rule could stay visible. */
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    const char *comment = find_unquoted(valid, TRUE);

    if (strncmp(text, valid, comment - valid) != 0)
        return fail_encoding(error);

    g_autofree char *content = trim(valid, comment);
    gsize length = strlen(content);

    if (length == 0)
        return TRUE;
    if (content[0] != '[' || *find_unquoted(content, FALSE) != '\0')
        return aj_line_split(content, line, error);
    if (content[length - 1] != ']')
        return aj_fail(error, "cannot read '%.80s'; write [SECTION] or SUBJECT = VERDICT", content);

    content[length - 1] = '\0';
    line->section = aj_line_unquote(content + 1);
    return TRUE;
}

void aj_line_clear(AjLine *line)
{
    g_free(line->section);
    g_free(line->subject);
    g_free(line->value);
}

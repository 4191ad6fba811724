/* Reads and edits git's configuration files: see git-config(1). Includes are not followed. */
#include "common/text.h"
#include "helpers/parse/parsers.h"
#include "helpers/parse/redact/document.h"

enum {
    /*
     * Each setting repeats its section's name, so a small file with one long name could take
     * gigabytes. This is far more than agentjail accepts as an answer.
     */
    MAX_SECTION_BYTES = 64 << 20,
};

/* A setting, or a section header, whose `name` is NULL. */
typedef struct {
    char *section; /* with its subsection */
    char *name;
    char *value;
    gsize start;
    gsize end; /* not counting the newline */
} Item;

static void item_clear(gpointer data)
{
    Item *item = data;

    g_free(item->section);
    g_free(item->name);
    g_free(item->value);
}

static gboolean is_blank(char character)
{
    return character == ' ' || character == '\t' || character == '\r';
}

static gboolean is_name_character(char character)
{
    return g_ascii_isalnum(character) || character == '-';
}

static char *read_header(const char **cursor)
{
    g_autoptr(GString) section = g_string_new(NULL);
    const char *at = *cursor + 1;

    for (; is_name_character(*at) || *at == '.'; at++)
        g_string_append_c(section, g_ascii_tolower(*at));
    if (is_blank(*at)) {
        while (is_blank(*at))
            at++;
        if (*at++ != '"')
            return NULL;

        for (g_string_append_c(section, '.'); *at != '"'; at++) {
            at += *at == '\\';
            if (*at == '\0' || *at == '\n')
                return NULL;
            g_string_append_c(section, *at);
        }
        at++;
    }

    *cursor = at + 1;
    return *at == ']' && section->len > 0 ? g_strdup(section->str) : NULL;
}

/* *at starts at a backslash, and is moved to the last character of the escape. */
static gboolean read_escape(const char **at, GString *value)
{
    static const char letters[] = "tbn\\\"";
    static const char characters[] = "\t\b\n\\\"";

    *at += g_str_has_prefix(*at, "\\\r\n") ? 2 : 1;
    if (**at == '\n')
        return TRUE;

    const char *found = **at == '\0' ? NULL : strchr(letters, **at);
    if (found != NULL)
        g_string_append_c(value, characters[found - letters]);
    return found != NULL;
}

static char *read_value(const char **cursor)
{
    g_autoptr(GString) value = g_string_new(NULL);
    gboolean quoted = FALSE;
    gsize kept = 0; /* the length without trailing blanks */
    const char *at = *cursor;

    for (; *at != '\0' && *at != '\n' && (quoted || (*at != '#' && *at != ';')); at++) {
        if (!quoted && is_blank(*at)) {
            if (value->len > 0)
                g_string_append_c(value, *at);
            continue;
        }
        if (*at == '"')
            quoted = !quoted;
        else if (*at != '\\')
            g_string_append_c(value, *at);
        else if (!read_escape(&at, value))
            return NULL;
        kept = value->len;
    }

    *cursor = at + strcspn(at, "\n");
    return quoted ? NULL : g_strndup(value->str, kept);
}

static gboolean read_setting(const char **cursor, Item *item)
{
    const char *start = *cursor;

    while (is_name_character(**cursor))
        ++*cursor;
    item->name = g_ascii_strdown(start, *cursor - start);

    while (is_blank(**cursor))
        ++*cursor;
    if (**cursor == '=') {
        ++*cursor;
        item->value = read_value(cursor);
    } else if (**cursor == '\n' || **cursor == '\0') {
        item->value = g_strdup("true");
    }
    return g_ascii_isalpha(*start) && item->value != NULL;
}

/* After a failure, *stop is the start of the malformed item. */
static GArray *read_items_until(const char *text, const char **stop)
{
    g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(Item));
    const char *at = text + (g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0);
    const char *section = NULL;
    gsize section_bytes = 0;

    g_array_set_clear_func(items, item_clear);
    while (*(at += strspn(at, " \t\r\n")) != '\0') {
        if (*at == '#' || *at == ';') {
            at += strcspn(at, "\n");
            continue;
        }

        Item item = { .start = at - text };
        gboolean is_header = *at == '[';

        *stop = at;
        item.section = is_header ? read_header(&at) : g_strdup(section);
        section = item.section;
        gboolean is_valid = section != NULL && (is_header || read_setting(&at, &item));

        item.end = at - text;
        g_array_append_val(items, item);
        if (!is_valid || (section_bytes += strlen(section)) > MAX_SECTION_BYTES)
            return NULL;
    }
    return g_steal_pointer(&items);
}

static GArray *read_items(const GString *text)
{
    const char *stop;

    return strlen(text->str) == text->len ? read_items_until(text->str, &stop) : NULL;
}

GStrv aj_parse_config(const GString *input, char **arguments)
{
    g_autoptr(GArray) items = read_items(input);
    g_autoptr(GStrvBuilder) settings = g_strv_builder_new();

    (void)arguments;
    if (items == NULL)
        return NULL;
    for (guint i = 0; i < items->len; i++) {
        const Item *item = &g_array_index(items, Item, i);
        g_autofree char *key = g_strjoin(".", item->section, item->name, NULL);

        if (item->name != NULL)
            g_strv_builder_add_many(settings, key, item->value, NULL);
    }
    return g_strv_builder_end(settings);
}

static void append_quoted(GString *text, const char *value, gboolean always)
{
    gboolean quoted = always || *value == '\0' || strpbrk(value, " \t\r#;") != NULL;

    g_string_append(text, quoted ? "\"" : "");
    for (; *value != '\0'; value++) {
        if (strchr("\"\\\n", *value) != NULL)
            g_string_append_c(text, '\\');
        g_string_append_c(text, *value == '\n' ? 'n' : *value);
    }
    g_string_append(text, quoted ? "\"" : "");
}

static void append_header(GString *text, const char *section)
{
    gsize length = strcspn(section, ".");

    if (text->len > 0 && text->str[text->len - 1] != '\n')
        g_string_append_c(text, '\n');
    g_string_append_printf(text, "[%.*s", (int)length, section);
    if (section[length] == '.')
        append_quoted(g_string_append_c(text, ' '), section + length + 1, TRUE);
    g_string_append(text, "]\n");
}

/* Erases the item, and its line too if nothing else is on it. */
static void erase(GString *text, const Item *item)
{
    gsize start = item->start;
    gsize end = item->end + strspn(text->str + item->end, " \t\r");

    while (start > 0 && is_blank(text->str[start - 1]))
        start--;
    end += (start == 0 || text->str[start - 1] == '\n') && text->str[end] == '\n';
    g_string_erase(text, (gssize)start, (gssize)(end - start));
}

/* With `prunes`, also removes the section's headers that are left with nothing under them. */
static gboolean remove_setting(GString *text, const char *section, const char *name,
                               gboolean prunes)
{
    g_autoptr(GArray) items = read_items(text);

    if (items == NULL)
        return FALSE;
    for (guint i = items->len; i > 0; i--) {
        const Item *item = &g_array_index(items, Item, i - 1);
        const char *next = text->str + item->end + strspn(text->str + item->end, " \t\r\n");

        if (strcmp(item->section, section) == 0 &&
            (item->name != NULL ? strcmp(item->name, name) == 0 : prunes && strchr("[", *next)))
            erase(text, item);
    }
    return TRUE;
}

static void add_setting(GString *text, const char *section, const char *name, char **values)
{
    g_autoptr(GArray) items = read_items(text);
    g_autoptr(GString) lines = g_string_new(NULL);
    gssize place = -1;

    for (guint i = 0; i < items->len; i++)
        if (strcmp(g_array_index(items, Item, i).section, section) == 0)
            place = (gssize)g_array_index(items, Item, i).end;
    if (place < 0) {
        append_header(text, section);
        place = (gssize)text->len - 1;
    }

    for (; *values != NULL; values++) {
        g_string_append_printf(lines, "\n\t%s = ", name);
        append_quoted(lines, *values, FALSE);
    }
    /* After a header, something else may follow on the line. */
    if (text->str[place] != '\n')
        g_string_append_c(lines, '\n');
    g_string_insert(text, place, lines->str);
}

GStrv aj_parse_config_edit(const GString *input, char **arguments)
{
    const char *name = strrchr(arguments[0], '.') + 1;
    g_autofree char *section = g_strndup(arguments[0], name - 1 - arguments[0]);
    g_autoptr(GString) text = aj_text_copy(input);
    char **values = arguments + 1;

    if (!remove_setting(text, section, name, *values == NULL))
        return NULL;
    if (*values != NULL)
        add_setting(text, section, name, values);
    return AJ_ANSWER(text->str);
}

/* Goes over a subsection or a value again, to find where each byte of `decoded` is written. */
static void locate(AjDocument *document, const char *decoded)
{
    while (*decoded != '\0') {
        const char *at = document->at;

        if (*at == '\\' && (at[1] == '\n' || (at[1] == '\r' && at[2] == '\n')))
            document->at += at[1] == '\r' ? 3 : 2;
        else if (*at == '\\')
            aj_document_take_escape(document, 2, (char[]){ *decoded++, '\0' });
        else if (*at == '"' || *at != *decoded)
            document->at++;
        else
            aj_document_take_escape(document, 1, (char[]){ *decoded++, '\0' });
    }
}

static void add_comments(AjDocument *document, const char *end)
{
    while (document->at < end) {
        if (*document->at == '#' || *document->at == ';')
            aj_document_add(document, AJ_FIELD_COMMENT, document->root,
                            strcspn(document->at, "\n"));
        else
            document->at++;
    }
}

/*
 * A jail can rename a remote, so its name must not decide what is secret, as "env" would. Quotes
 * keep it apart from the names that the rules know. Only a URL there is searched.
 */
static const AjName *add_subsection(AjDocument *document, const AjName *section, const char *text)
{
    gboolean is_name = aj_text_matches("agentjail|branch|remote|submodule", section->key);
    g_autofree char *key = g_strdup_printf(is_name ? "\"%s\"" : "%s", text);
    AjField *field = aj_document_begin(document, AJ_FIELD_KEY, section);

    locate(document, text);
    if (is_name && strstr(text, "://") == NULL)
        g_string_truncate(field->text, 0);
    return aj_document_name(document, section, key, strlen(key));
}

static void add_value(AjDocument *document, const AjName *table, const Item *item)
{
    /* A proxy's URL needs no scheme, and the scanner knows a URL by that. */
    gboolean is_login =
        strcmp(item->name, "proxy") == 0 && aj_text_matches("[^/:]*:[^/]*@.*", item->value);
    /* Of these sections, git sends a remote nothing else. */
    gboolean is_unbound = is_login || (aj_text_matches("http|credential", item->section) &&
                                       !aj_text_matches("extraheader|helper", item->name));
    g_autofree char *key =
        g_strconcat(is_unbound ? "#" : "", item->name, is_login ? "Password" : "", NULL);
    AjField *field = aj_document_begin(document, AJ_FIELD_VALUE,
                                       aj_document_name(document, table, key, strlen(key)));

    locate(document, item->value);
    /* A branch's name can look like a token, as in dependabot/npm_and_yarn-3f9ee708be. */
    if (aj_text_matches("fetch|merge|push|.*-merge-base", item->name) &&
        aj_text_matches("(?s)(branch|remote)\\..*", item->section))
        g_string_truncate(field->text, 0);
}

gboolean aj_read_git_config(AjDocument *document)
{
    const char *stop = document->text;
    g_autoptr(GArray) items = read_items_until(document->text, &stop);
    const AjName *table = document->root;

    for (guint i = 0; items != NULL && i < items->len; i++) {
        const Item *item = &g_array_index(items, Item, i);
        const char *start = document->text + item->start;
        const char *mark = memchr(start, item->name != NULL ? '=' : '"', item->end - item->start);

        add_comments(document, start);
        if (item->name == NULL) {
            /* With a quote, the name before it may have dots too. */
            gsize length = mark != NULL ? strcspn(start + 1, " \t\r") : strlen(item->section);
            const char *subsection = item->section + length + (mark != NULL);

            table = aj_document_name(document, document->root, item->section, length);
            if (mark != NULL) {
                document->at = mark + 1;
                table = add_subsection(document, table, subsection);
            }
        } else if (mark != NULL) {
            document->at = mark + 1;
            add_value(document, table, item);
        }
    }
    if (items != NULL)
        add_comments(document, document->at + strlen(document->at));
    else
        document->at = stop;
    return items != NULL;
}

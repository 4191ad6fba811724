/* Finds the files, commands and servers that an agent's settings, instructions and scripts name. */
#include "helpers/parse/parsers.h"
#include "helpers/parse/redact/document.h"

enum {
    MAX_NAME_LENGTH = 4096,
    MAX_COMMAND_LENGTH = 16384,
    MAX_SHELL_DEPTH = 4,
};

static const char separators[] = " \t\r\n;&|()<>=`";

typedef struct {
    GPtrArray *strings;
    GHashTable *seen;
} Answer;

static void add(Answer *answer, AjSetupTag tag, const char *text)
{
    if (*text != '\0' && strlen(text) <= MAX_NAME_LENGTH)
        g_ptr_array_add(answer->strings, g_strdup_printf("%c%s", tag, text));
}

/* Returns the shell's word at *at without its quotes, and moves past it. */
static GString *take_word(const char **at)
{
    GString *word = g_string_new(NULL);

    for (char quote = 0; **at != '\0' && (quote != 0 || strchr(separators, **at) == NULL); ++*at) {
        if (**at == '\\' && quote != '\'' && (*at)[1] != '\0')
            g_string_append_c(word, *++*at);
        else if (quote != 0 ? **at == quote : **at == '"' || **at == '\'')
            quote = (char)(quote != 0 ? 0 : **at);
        else
            g_string_append_c(word, **at);
    }
    return word;
}

/* A word may be a path with spaces, or a command of its own as in sh -c. It is tried as both. */
static void add_word(Answer *answer, AjSetupTag tag, const char *text, int depth)
{
    gboolean is_output = FALSE;

    add(answer, tag, text);
    if (depth == MAX_SHELL_DEPTH || strlen(text) > MAX_COMMAND_LENGTH)
        return;
    for (const char *at = text; *at != '\0';) {
        gsize gap = strspn(at, separators);

        is_output |= memchr(at, '>', gap) != NULL;
        at += gap;

        g_autoptr(GString) word = take_word(&at);
        if (strcmp(word->str, text) != 0)
            add_word(answer, is_output ? AJ_SETUP_USED : AJ_SETUP_PART, word->str, depth + 1);
        is_output = strcmp(word->str, "tee") == 0 || (is_output && *word->str == '-');
    }
}

/* `parts` ends at `last`. "*" is any key, and "." is one of the project's paths. */
static gboolean has_name(const AjName *name, char **parts, char **last, char **project)
{
    for (;; last--, name = name->parent) {
        gboolean is_project = strcmp(*last, ".") == 0;

        if (name->parent == NULL ||
            (is_project ? strcmp(name->key, project[0]) != 0 && strcmp(name->key, project[1]) != 0
                        : strcmp(*last, "*") != 0 && strcmp(*last, name->key) != 0))
            return FALSE;
        if (last == parts)
            return name->parent->parent == NULL;
    }
}

static char *format_name(const AjName *name)
{
    GString *text = g_string_new(name->key);

    while ((name = name->parent) != NULL && name->parent != NULL)
        g_string_prepend(g_string_prepend_c(text, '/'), name->key);
    return g_string_free(text, FALSE);
}

static gboolean is_value(const AjField *field)
{
    return field->kind == AJ_FIELD_VALUE || field->kind == AJ_FIELD_ITEM;
}

/* Groups the fields by their table. A table of variables counts as part of the one above it. */
static GHashTable *group_fields(const AjDocument *document)
{
    GHashTable *tables = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);

    for (guint i = 0; i < document->fields->len; i++) {
        AjField *field = document->fields->pdata[i];
        const AjName *table = field->name->parent;

        if (table == NULL || (!is_value(field) && field->kind != AJ_FIELD_NUMBER))
            continue;
        if (strcmp(table->key, "env") == 0 || strcmp(table->key, "environment") == 0)
            table = table->parent;
        if (!g_hash_table_contains(tables, table))
            g_hash_table_insert(tables, (gpointer)table, g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(tables, table), field);
    }
    return tables;
}

static const char *find_member(const GPtrArray *fields, const AjName *table, const char *key)
{
    for (guint i = 0; i < fields->len; i++) {
        const AjField *field = fields->pdata[i];

        if (field->name->parent == table && strcmp(field->name->key, key) == 0)
            return field->text->str;
    }
    return "";
}

/* All agents follow MCP's names for what stands beside a command. */
static void add_member(Answer *answer, AjSetupTag tag, const AjName *name, const GPtrArray *fields)
{
    const AjName *table = name->parent;
    g_autofree char *label = format_name(name);

    if (strcmp(find_member(fields, table, "enabled"), "false") == 0 ||
        strcmp(find_member(fields, table, "disabled"), "true") == 0)
        return;

    add(answer, AJ_SETUP_MEMBER, label);
    if (tag == AJ_SETUP_WORD)
        add(answer, AJ_SETUP_DIRECTORY, find_member(fields, table, "cwd"));
    for (guint i = 0; i < fields->len; i++) {
        const AjField *field = fields->pdata[i];
        gboolean is_beside = field->name->parent == table;

        if (!is_value(field))
            continue;
        if (tag != AJ_SETUP_WORD && field->name == name)
            add(answer, tag, field->text->str);
        else if (tag == AJ_SETUP_WORD &&
                 (field->name == name || (is_beside && strcmp(field->name->key, "args") == 0)))
            add_word(answer, tag, field->text->str, 0);
        else if (tag == AJ_SETUP_WORD && !is_beside && strchr("/~$", *field->text->str) != NULL)
            add(answer, AJ_SETUP_USED, field->text->str);
    }
}

static void add_variables(Answer *answer, const AjName *root, const GPtrArray *fields)
{
    for (guint i = 0; fields != NULL && i < fields->len; i++) {
        const AjField *field = fields->pdata[i];

        if (field->name->parent != root && *field->text->str == '/') {
            g_autofree char *text = g_strconcat(field->name->key, "=", field->text->str, NULL);

            add(answer, AJ_SETUP_VARIABLE, text);
        }
    }
}

static gboolean read_settings(Answer *answer, const char *text, AjReader *read, char **arguments)
{
    g_autoptr(AjDocument) document = aj_document_new(text);

    if (g_strv_length(arguments) < 2 || !read(document))
        return FALSE;

    g_autoptr(GHashTable) tables = group_fields(document);
    g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);

    add_variables(answer, document->root, g_hash_table_lookup(tables, document->root));
    for (char **pattern = arguments + 2; *pattern != NULL && **pattern != '\0'; pattern++) {
        g_auto(GStrv) parts = g_strsplit(*pattern + 1, "/", -1);
        guint count = g_strv_length(parts);

        for (guint i = 0; count > 0 && i < document->fields->len; i++) {
            const AjField *field = document->fields->pdata[i];

            if (!is_value(field) || !has_name(field->name, parts, parts + count - 1, arguments))
                continue;

            const GPtrArray *fields = g_hash_table_lookup(tables, field->name->parent);
            if (fields != NULL && g_hash_table_add(done, (gpointer)field->name))
                add_member(answer, (AjSetupTag)(*pattern)[0], field->name, fields);
        }
    }
    return TRUE;
}

static const GRegex *compile(const char *pattern)
{
    static GHashTable *compiled;

    if (compiled == NULL)
        compiled = g_hash_table_new(NULL, NULL);
    if (!g_hash_table_contains(compiled, pattern))
        g_hash_table_insert(compiled, (gpointer)pattern,
                            g_regex_new(pattern, G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL));
    return g_hash_table_lookup(compiled, pattern);
}

/* Adds what the group of each match holds. */
static void add_matches(Answer *answer, AjSetupTag tag, const char *pattern, const char *text)
{
    g_autoptr(GMatchInfo) match = NULL;

    for (g_regex_match(compile(pattern), text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *found = g_match_info_fetch(match, 1);
        g_auto(GStrv) parts = g_strsplit(found != NULL ? found : "", "\\ ", -1);
        g_autofree char *name = g_strjoinv(" ", parts);

        if (!g_hash_table_add(answer->seen, g_strdup(name)))
            continue;
        if (tag == AJ_SETUP_PART)
            add_word(answer, tag, name, 0);
        else
            add(answer, tag, name);
    }
}

GStrv aj_parse_setup(const GString *input, char **arguments)
{
    /* The first choices skip a block of code, a span of code and a comment. */
    static const char imports[] =
        "^ *(?:```|~~~)(?s:.*?)(?:^ *(?:```|~~~)|\\z)|`[^`\\n]*`|<!--(?s:.*?)-->|"
        "(?<![^\\s*_(])@((?:\\\\ |[^\\s\\\\#])+)";
    static const char words[] = "^[ \\t]*(?:#|//).*|([-\\w.@+~/${}\\x80-\\xff]+)";
    static const char quoted_paths[] = "^[ \\t]*(?:#|//).*|[\"']([~/$][^\"'\\n]* [^\"'\\n]*)";
    g_autoptr(GPtrArray) strings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Answer answer = { strings, seen };
    const char *text = input->str + (g_str_has_prefix(input->str, "\xef\xbb\xbf") ? 3 : 0);
    const char *format = arguments[0] != NULL ? arguments[0] : "";

    if (strlen(input->str) != input->len)
        return NULL;
    if (strcmp(format, "instructions") == 0) {
        const char *end = g_str_has_prefix(text, "---") ? strstr(text, "\n---") : NULL;
        g_autofree char *front_matter = g_strndup(text, end != NULL ? end - text : 0);

        add_matches(&answer, AJ_SETUP_PATH, imports, text);
        add_matches(&answer, AJ_SETUP_PART, "^[- ]*command: *(.*)", front_matter);
    } else if (strcmp(format, "script") == 0) {
        /* As in home / ".config" / "x" and join(home, ".config", "x"). */
        g_autofree char *joined =
            g_regex_replace_literal(compile("[\"'] *[/,] *[\"']"), text, -1, 0, "/", 0, NULL);

        add_matches(&answer, AJ_SETUP_WORD, words, text);
        if (joined != NULL && strcmp(joined, text) != 0)
            add_matches(&answer, AJ_SETUP_WORD, words, joined);
        add_matches(&answer, AJ_SETUP_WORD, quoted_paths, text);
    } else if (*format == '\0' ||
               !read_settings(&answer, text,
                              strcmp(format, "toml") == 0 ? aj_read_toml : aj_read_json,
                              arguments + 1)) {
        return NULL;
    }
    g_ptr_array_add(strings, NULL);
    return g_strdupv((char **)strings->pdata);
}

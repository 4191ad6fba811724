#include "helpers/keeper/graphql.h"

#include <jansson.h>

#define NAME_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_"
#define BLOCK_QUOTE "\"\"\""

enum {
    MAX_NAMES = 64,
};

/* Skips white space, commas and comments. Servers differ on whether a lone CR ends a comment. */
static const char *skip_ignored(const char *text)
{
    while (*(text += strspn(text, " \t\r\n,")) == '#') {
        const char *end = text + strcspn(text, "\r\n");

        if (*end == '\r' && end[1] != '\n')
            break;
        text = end;
    }
    return text;
}

/* Returns what follows the string at `text`, or NULL. */
static const char *skip_string(const char *text)
{
    if (g_str_has_prefix(text, BLOCK_QUOTE)) {
        const char *end = strstr(text + 3, BLOCK_QUOTE);

        /* Servers differ on where a block string ends if a backslash or a fourth quote is there. */
        return end == NULL || end[-1] == '\\' || end[-2] == '\\' || end[3] == '"' ? NULL : end + 3;
    }
    for (text++; *text != '"'; text++) {
        text += *text == '\\';
        if (*text == '\0' || *text == '\n' || *text == '\r')
            return NULL;
    }
    return text + 1;
}

/* Returns what follows the arguments or variables at `text`, or NULL. They hold no fields. */
static const char *skip_parentheses(const char *text)
{
    guint depth = 0;

    do {
        if (*text == '\0' || *text == '#')
            return NULL;
        depth += (*text == '(') - (*text == ')');
        text = *text == '"' ? skip_string(text) : text + 1;
    } while (text != NULL && depth > 0 && (text = skip_ignored(text)));
    return text;
}

/* Moves past the name at *text, if any, and past what is ignored after it. */
static char *take_name(const char **text)
{
    char *name = g_strndup(*text, strspn(*text, NAME_CHARACTERS));

    *text = skip_ignored(*text + strlen(name));
    return name;
}

static void add_name(GPtrArray *names, const char *name)
{
    if (names->len <= MAX_NAMES &&
        !g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
        g_ptr_array_add(names, g_strdup(name));
}

/*
 * Reads one definition, from after its keyword. Adds its outermost fields to `fields`, and sets
 * *spreads if a named fragment stands among them. Returns what follows, or NULL.
 */
static const char *read_definition(const char *text, GPtrArray *fields, gboolean *spreads)
{
    guint depth = 0;
    guint outermost = 0; /* the depth of the outermost fields; an inline fragment raises it */
    gboolean in_field = FALSE;

    while (text != NULL) {
        text = skip_ignored(text);
        gboolean is_outermost = depth > 0 && depth == outermost;

        if (*text == '(') {
            text = skip_parentheses(text);
        } else if (*text == '{') {
            outermost += depth++ == outermost && !in_field;
            text++;
        } else if (*text == '}' && depth > 0) {
            outermost -= is_outermost;
            text++;
            if (--depth == 0)
                return text;
        } else if (*text == '@') {
            text = skip_ignored(text + 1);
            g_free(take_name(&text));
        } else if (g_str_has_prefix(text, "...")) {
            text = skip_ignored(text + 3);

            g_autofree char *name = take_name(&text);
            if (strcmp(name, "on") == 0)
                g_free(take_name(&text));
            else if (*name != '\0' && is_outermost)
                *spreads = TRUE;
            in_field = FALSE;
        } else if (g_ascii_isalpha(*text) || *text == '_') {
            g_autofree char *name = take_name(&text);

            if (*text == ':') /* That was an alias. */
                text++;
            else if (is_outermost)
                add_name(fields, name);
            in_field = depth > 0;
        } else {
            return NULL;
        }
    }
    return NULL;
}

/* Every operation counts, whichever one the request selects. */
static gboolean read_document(const char *text, GPtrArray *mutations)
{
    g_autoptr(GPtrArray) in_fragments = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) in_queries = g_ptr_array_new_with_free_func(g_free);
    gboolean mutation_spreads = FALSE;
    gboolean other_spreads = FALSE;

    while (text != NULL && *(text = skip_ignored(text)) != '\0') {
        g_autofree char *keyword = take_name(&text);

        if (strcmp(keyword, "mutation") == 0)
            text = read_definition(text, mutations, &mutation_spreads);
        else if (strcmp(keyword, "fragment") == 0)
            text = read_definition(text, in_fragments, &other_spreads);
        else if (strcmp(keyword, "query") == 0 || strcmp(keyword, "subscription") == 0 ||
                 (*keyword == '\0' && *text == '{'))
            text = read_definition(text, in_queries, &other_spreads);
        else
            return FALSE;
    }
    for (guint i = 0; mutation_spreads && i < in_fragments->len; i++)
        add_name(mutations, in_fragments->pdata[i]);
    return text != NULL && mutations->len <= MAX_NAMES;
}

/* Any other member, such as the id of a stored query, could name what runs. */
static gboolean read_operation(const json_t *operation, GPtrArray *mutations)
{
    const char *query = json_string_value(json_object_get(operation, "query"));
    gsize known = 1 + (json_object_get(operation, "variables") != NULL) +
                  (json_object_get(operation, "operationName") != NULL);

    return query != NULL && json_object_size(operation) == known && read_document(query, mutations);
}

/* Whether a server can read the body only as JSON in UTF-8. */
static gboolean is_plain_json(const AjHttpRequest *request, const char *body, gsize length)
{
    const char *type;

    if (aj_http_find_header(request, "content-encoding", NULL) > 0 ||
        aj_http_find_header(request, "content-type", &type) > 1)
        return FALSE;
    /* curl -d calls its JSON a form. Without a '=', a form has no values. */
    if (*type == '\0' || g_ascii_strcasecmp(type, "application/x-www-form-urlencoded") == 0)
        return memchr(body, '=', length) == NULL;
    return g_regex_match_simple("^application/json(; *charset=utf-8)?$", type,
                                G_REGEX_RAW | G_REGEX_CASELESS, 0);
}

GPtrArray *aj_graphql_list_mutations(const AjHttpRequest *request, const char *body, gsize length)
{
    g_autoptr(GPtrArray) mutations = g_ptr_array_new_with_free_func(g_free);

    /* A URL's query and a WebSocket can carry operations too. */
    if (*request->query != '\0' || aj_http_find_header(request, "upgrade", NULL) > 0)
        return NULL;
    if (length == 0)
        return g_steal_pointer(&mutations);
    if (!is_plain_json(request, body, length))
        return NULL;

    json_t *root = json_loadb(body, length, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
    gboolean is_read = json_is_array(root) || read_operation(root, mutations);

    for (gsize i = 0; is_read && i < json_array_size(root); i++)
        is_read = read_operation(json_array_get(root, i), mutations);
    json_decref(root);
    return is_read ? g_steal_pointer(&mutations) : NULL;
}

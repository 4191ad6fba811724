#include "helpers/parse/redact/rules.h"

#include "common/text.h"
#include "helpers/parse/redact/looks.h"
#include "helpers/parse/redact/scan.h"
#include "policy/secret_names.h"

/* Whether a variable is a kind of setting whose values need not be short words. */
static gboolean is_open(const char *key, const char *text)
{
    static const char setting[] =
        ".*(_(ARGS|ARN|BROKERS|BUCKET|COMMAND|DIR|DOMAIN|EMAIL|FILE|HOME|"
        "HOST(S|NAME)?|IMAGE|MODEL|NAME|OPTIONS|OPTS|PROXY|ROOT|TAG)|PATH|FLAGS)_";
    /* A request needs these beside its key. Some services call the key itself an APP_ID. */
    static const char id[] =
        ".*_(ACCOUNT|CHANNEL|CLIENT|DATABASE|ORG(ANIZATION)?|PROJECT|TEAM|TENANT|WORKSPACE)_S?ID_";
    g_autofree char *words = aj_name_mark_words(key);

    return (aj_text_matches(id, words) ||
            (aj_text_matches(setting, words) && !aj_looks_random(text, text + strlen(text)))) &&
           aj_text_matches("(?![^/:]*:\\S+@)[^\\r\\n]*", text);
}

/* A bundler publishes these. With more lines, it could be others that a jail has put in quotes. */
static gboolean is_public(const char *key, const char *text)
{
    static const char published[] =
        "#?((NEXT|NUXT|EXPO)_PUBLIC|PUBLIC|VITE|(REACT|VUE)_APP|GATSBY)_.*|.*_PUBLISHABLE_KEY";
    static const char browser_key[] = ".*_(ANON|FIREBASE_API|POSTHOG|PUBLISHABLE|SITE)_KEY";

    return aj_text_matches(published, key) &&
           (aj_rank_name(key) == AJ_NAME_ORDINARY || aj_text_matches(browser_key, key)) &&
           aj_text_matches("(?!.*?://[^/@:]*+:.*@)[^\\r\\n]*", text) &&
           (aj_secret_prefix_length(text) == 0 || g_str_has_prefix(text, "AIza"));
}

static void judge(GArray *finds, const char *key, char *text, gboolean is_variable)
{
    static const char pem[] = "(-----BEGIN [A-Z ]+-----[[:alnum:]+/\\s\\\\]*+=*(\\s|\\\\n)*"
                              "-----END [A-Z ]+-----(\\s|\\\\n)*)++";
    static const char urls[] = "((jdbc:)?[a-zA-Z][-+.\\w]*://\\S*+(?<=,) *)*+"
                               "(jdbc:)?[a-zA-Z][-+.\\w]*://\\S*";
    const char *end = text + strlen(text);
    AjNameRank rank = aj_rank_name(key);
    guint count = finds->len;

    if (*text == '-' && aj_text_matches(pem, text)) {
        aj_scan(finds, text, AJ_SCAN_SETTING);
        return;
    }

    if (rank == AJ_NAME_SECRET || (rank == AJ_NAME_SUSPECT && is_variable))
        aj_finds_add_value(finds, text, end, FALSE);
    else if (is_variable ? !aj_text_matches(urls, text) && !is_open(key, text)
                         : rank == AJ_NAME_SUSPECT && strpbrk(text, " :") == NULL)
        aj_finds_add_value(finds, text, end, TRUE);
    if (finds->len == count)
        aj_scan(finds, text, is_variable ? AJ_SCAN_VARIABLE : AJ_SCAN_SETTING);
}

/* The scanner needs a string that ends, and the finds must point into the field's own text. */
static void judge_part(GArray *finds, const char *key, char *start, char *end)
{
    char saved = *end;

    *end = '\0';
    judge(finds, key, start, TRUE);
    *end = saved;
}

/* As in git's http.extraHeader: "NAME: VALUE" on each line. */
static gboolean judge_headers(GArray *finds, const char *key, char *text)
{
    static const char space[] = " \t\r\n";
    char *line = text + strspn(text, space);

    if (*aj_skip_word(line) != ':' || !aj_text_matches("(?i).*headers?|H", key) ||
        !aj_text_matches("([-\\w]+:[^\\r\\n]*+[ \\t\\r\\n]*+)++", line))
        return FALSE;

    while (*line != '\0') {
        g_autofree char *name = g_strndup(line, aj_skip_word(line) - line);
        char *value = line + strlen(name) + 1;
        guint first = finds->len;

        value += strspn(value, " \t");
        line = value + strcspn(value, "\r\n");
        judge_part(finds, name, value, line);
        aj_finds_set_header(finds, first, name, strlen(name));
        line += strspn(line, space);
    }
    return TRUE;
}

/* A variable may hold JSON, such as a service account, which must still parse. */
static gboolean judge_json(GArray *finds, const char *name, char *text)
{
    if (*text != '{' && *text != '[')
        return FALSE;

    g_autoptr(AjDocument) inner = aj_document_new(text);
    gboolean is_all_secret = aj_rank_name(name) != AJ_NAME_ORDINARY &&
                             !aj_text_matches("(?i).*(account|credential).*", name);

    /* A key may be written as a list of its bytes. */
    if (aj_text_matches("\\[(\\s*+\\d++\\s*+,){31,}+\\s*+\\d++\\s*+\\]", text))
        return aj_finds_add(finds, text, text + strlen(text), AJ_ENCODING_NONE) != NULL;
    if (!aj_read_json(inner))
        return FALSE;
    for (guint i = 0; i < inner->fields->len; i++) {
        const AjField *field = inner->fields->pdata[i];
        const char *key = is_all_secret || *field->name->key == '\0' ? name : field->name->key;

        if (field->kind != AJ_FIELD_NUMBER)
            judge_part(finds, field->kind == AJ_FIELD_KEY ? "" : key, (char *)field->start,
                       (char *)field->end);
    }
    return TRUE;
}

static void judge_compound(GArray *finds, const char *key, char *text, gboolean is_variable)
{
    if (!judge_headers(finds, key, text) && !(is_variable && judge_json(finds, key, text)))
        judge(finds, key, text, is_variable);
}

/* Some servers take their key with no option before it. Hex is more often a digest or an id. */
static void judge_bare_argument(GArray *finds, const char *text, const char *option)
{
    const char *start = strchr(text, ':') != NULL ? strrchr(text, ':') + 1 : text;
    const char *end = aj_skip_word(start);

    if (*end == '\0' && *text != '-' && strpbrk(start, G_CSET_DIGITS) != NULL &&
        !aj_consists_of(start, end, AJ_HEX "-") && aj_looks_random(start, end) &&
        !aj_text_matches("(?i)-.*(id|ref)", option))
        aj_finds_add(finds, start, end, AJ_ENCODING_NONE);
}

/* An option's value is in the next item, or after its "=". */
static void judge_argument(GArray *finds, char *text, const char *option)
{
    gsize length = strspn(text, AJ_ALPHANUMERIC "_-.");
    gboolean is_variable = strcmp(option, "-e") == 0 || strcmp(option, "--env") == 0;

    if (text[length] == '=' && (is_variable || *text == '-')) {
        g_autofree char *key = g_strndup(text, length);

        judge_compound(finds, key, text + length + 1, is_variable);
    } else if (*option == '-' && *text != '-' && *aj_skip_word(option) == '\0') {
        judge_compound(finds, option + strspn(option, "-"), text, FALSE);
    } else {
        aj_scan(finds, text, AJ_SCAN_SETTING);
    }
    if (finds->len == 0)
        judge_bare_argument(finds, text, option);
}

gboolean aj_table_has_headers(const AjName *table)
{
    return g_str_has_suffix(table->key, "headers") || g_str_has_suffix(table->key, "Headers");
}

gboolean aj_table_has_variables(const AjName *table)
{
    static const char *const keys[] = { "env",     "env_vars",     "environment", "set",
                                        "secrets", "query_params", "vars",        NULL };

    return aj_table_has_headers(table) || g_strv_contains(keys, table->key) ||
           g_str_has_suffix(table->key, "Env");
}

static void judge_value(GArray *finds, const AjField *field, gboolean is_variable)
{
    const AjName *table = field->name->parent != NULL ? field->name->parent : field->name;
    const char *key = field->name->key;
    char *text = field->text->str;
    const char *end = text + field->text->len;

    /* These hold git's commands, git-secrets' patterns, and Codex's names of variables. */
    if (strcmp(table->key, "alias") == 0 || strcmp(key, "patterns") == 0 ||
        strcmp(table->key, "env_http_headers") == 0)
        aj_scan(finds, text, AJ_SCAN_SETTING);
    /* Cargo and mise also write a variable as NAME = { value = "…" }. */
    else if (strcmp(key, "value") == 0 && table->parent != NULL &&
             aj_table_has_variables(table->parent))
        judge_compound(finds, table->key, text, TRUE);
    else if (is_variable && *key == '\0')
        aj_finds_add_value(finds, text, end, FALSE);
    else if (!is_variable || !is_public(key, text))
        judge_compound(finds, key, text, is_variable || aj_table_has_variables(table));

    /* As in "credentials": {"id": …}, but not under a branch or a project that is called auth-x. */
    if (finds->len == 0 && aj_rank_name(table->key) != AJ_NAME_ORDINARY &&
        strpbrk(table->key, "/-") == NULL && aj_looks_random(text, end))
        aj_finds_add(finds, text, end, AJ_ENCODING_NONE);
    /* npm's keys. */
    if (finds->len == 1 && (strcmp(key, "_auth") == 0 || strcmp(key, "_password") == 0))
        g_array_index(finds, AjFind, 0).encoding =
            key[1] == 'a' ? AJ_ENCODING_BASIC : AJ_ENCODING_BASE64;
    if (aj_table_has_headers(table))
        aj_finds_set_header(finds, 0, key, strlen(key));
}

/* In token = next(tokens), the value is an expression. A placeholder would break the program. */
static void drop_expressions(GArray *finds, const char *text)
{
    for (guint i = finds->len; i-- > 0;) {
        const AjFind *find = &g_array_index(finds, AjFind, i);
        const char *start = find->start;

        if (start - text >= 2 && strchr(" =:", start[-1]) != NULL && find->url == NULL &&
            !(start[-1] == '=' && g_ascii_isupper(start[-2])) &&
            !aj_looks_random(start, find->end) && !aj_looks_like_token(start, find->end))
            g_array_remove_index(finds, i);
    }
}

GArray *aj_find_secrets(const AjField *field, const AjField *previous, gboolean is_variable)
{
    GArray *finds = aj_finds_new();
    const char *key = field->name->key;
    char *text = field->text->str;
    const char *end = text + field->text->len;

    if (text == end)
        return finds;

    if (field->kind == AJ_FIELD_KEY || field->kind == AJ_FIELD_SCRIPT) {
        aj_scan(finds, text, AJ_SCAN_SETTING);
    } else if (field->kind == AJ_FIELD_CODE) {
        aj_scan(finds, text, AJ_SCAN_CODE);
        drop_expressions(finds, text);
    } else if (field->kind == AJ_FIELD_COMMENT) {
        aj_scan(finds, text, AJ_SCAN_COMMENT);
    } else if (field->kind == AJ_FIELD_NUMBER) {
        /* A number of tokens is a count. */
        if (end - text >= 4 && aj_consists_of(text, end, G_CSET_DIGITS) &&
            aj_rank_name(key) == AJ_NAME_SECRET && !aj_text_matches("(?i).*token", key))
            aj_finds_add(finds, text, end, AJ_ENCODING_NONE);
    } else if (field->kind == AJ_FIELD_ITEM &&
               (g_str_has_suffix(key, "args") || strcmp(key, "command") == 0)) {
        gboolean follows = previous != NULL && previous->name == field->name;

        judge_argument(finds, text, follows ? previous->text->str : "");
    } else {
        judge_value(finds, field, is_variable);
    }
    return finds;
}

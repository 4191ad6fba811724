/* Replaces a file's secrets with placeholders, and leaves every other byte as it is. */
#include "helpers/parse/parsers.h"
#include "helpers/parse/redact/looks.h"
#include "helpers/parse/redact/placeholder.h"
#include "helpers/parse/redact/rules.h"
#include "helpers/parse/redact/scan.h"
#include "helpers/parse/redact/servers.h"

enum {
    MAX_KEY_LENGTH = 100,
    MAX_KEYS_IN_NAME = 8,
};

static const struct {
    const char *name;
    AjReader *read;
    gboolean has_variables;
} formats[] = {
    { "dotenv", aj_read_dotenv, TRUE },  { "tfvars", aj_read_toml, TRUE },
    { "json", aj_read_json, FALSE },     { "toml", aj_read_toml, FALSE },
    { "ini", aj_read_ini, FALSE },       { "git", aj_read_git_config, FALSE },
    { "script", aj_read_script, FALSE }, { "code", aj_read_code, FALSE },
    { "text", aj_read_text, FALSE },     { "conversation", aj_read_conversation, FALSE },
};

typedef struct {
    const AjDocument *document;
    const char *source;
    const char *const *spared; /* the placeholders whose secrets are to stay */
    gboolean has_variables;
    gboolean is_git;
    gboolean has_placeholders; /* the supervisor has put those of the run's secrets in */
    GHashTable *servers;       /* made at the first secret */
    GHashTable *counts;        /* how many secrets have each name */
    GHashTable *numbers;       /* in git's settings, the number of each URL and value */
    GPtrArray *answer;
    GString *text;
    const char *copied; /* the file is in `text` up to here */
} Redactor;

/* A name is shown to the user, so it must not hold a secret that is in a key, as in a URL. */
static void append_key(GString *name, const char *key)
{
    g_autoptr(GArray) finds = aj_finds_new();
    const char *at = key;
    gsize limit = name->len + MAX_KEY_LENGTH;

    aj_scan(finds, key, AJ_SCAN_COMMENT);
    for (guint i = 0; i < finds->len; i++) {
        g_string_append_len(name, at, g_array_index(finds, AjFind, i).start - at);
        g_string_append(name, "***");
        at = g_array_index(finds, AjFind, i).end;
    }
    g_string_truncate(g_string_append(name, at), limit);
}

static void append_path(GString *path, const AjName *name, int depth)
{
    if (name->parent != NULL && depth > 1)
        append_path(path, name->parent, depth - 1);
    append_key(g_string_append(path, path->len > 0 ? "." : ""), name->key);
}

static char *make_name(const Redactor *redactor, const AjField *field, const AjFind *find)
{
    GString *name = g_string_new(NULL);

    /* A remote keeps its placeholder when it is renamed. */
    if (redactor->is_git && find->url != NULL)
        append_key(name, find->url);
    else if (field->kind != AJ_FIELD_COMMENT)
        append_path(name, field->name, MAX_KEYS_IN_NAME);
    return g_string_free(name->len > 0 ? name : g_string_assign(name, "(unnamed)"), FALSE);
}

/*
 * Secrets of one name are numbered. Equal values share a number only in git's settings: where a
 * jail can add lines, that would let it test guesses.
 */
static guint number_secret(Redactor *redactor, const char *name, const char *value,
                           const AjFind *find)
{
    g_autofree char *both =
        redactor->is_git && find->url != NULL ? g_strconcat(name, "\n", value, NULL) : NULL;
    guint number =
        both == NULL ? 0 : GPOINTER_TO_UINT(g_hash_table_lookup(redactor->numbers, both));

    if (number > 0)
        return number;

    number = GPOINTER_TO_UINT(g_hash_table_lookup(redactor->counts, name)) + 1;
    g_hash_table_insert(redactor->counts, g_strdup(name), GUINT_TO_POINTER(number));
    if (both != NULL)
        g_hash_table_insert(redactor->numbers, g_steal_pointer(&both), GUINT_TO_POINTER(number));
    return number;
}

/* Adds a secret to the answer, and returns its placeholder. */
static const char *add_secret(Redactor *redactor, const AjField *field, const AjFind *find,
                              const char *value)
{
    char *name = make_name(redactor, field, find);
    g_autofree char *seed = g_strdup_printf("%s\n%s\n%u", redactor->source, name,
                                            number_secret(redactor, name, value, find));
    char *placeholder = aj_make_placeholder(seed, value, field->kind == AJ_FIELD_NUMBER);
    /* A value of several lines could be other settings, which a jail has put between quotes. */
    gboolean binds = field->kind != AJ_FIELD_COMMENT && field->kind != AJ_FIELD_SCRIPT &&
                     *field->name->key != '#' &&
                     memchr(field->start, '\n', field->end - field->start) == NULL;
    gboolean has_name = binds && field->kind != AJ_FIELD_KEY;

    if (redactor->servers == NULL)
        redactor->servers = aj_servers_index(redactor->document, redactor->has_variables);

    const char *strings[AJ_REDACT_STRING_COUNT] = {
        [AJ_REDACT_KEY] = has_name ? field->name->key : NULL,
        [AJ_REDACT_VALUE] = value,
        [AJ_REDACT_HEADER] = find->header,
        [AJ_REDACT_OWN_URL] = !binds              ? NULL
                              : find->url != NULL ? find->url
                                                  : field->name->url,
        [AJ_REDACT_NEAR_URL] = has_name ? aj_servers_find(redactor->servers, field->name) : NULL,
    };
    for (int i = 0; i < AJ_REDACT_STRING_COUNT; i++)
        g_ptr_array_add(redactor->answer, i == AJ_REDACT_NAME ? name
                                          : i == AJ_REDACT_PLACEHOLDER
                                              ? placeholder
                                              : g_strdup(strings[i] != NULL ? strings[i] : ""));
    return placeholder;
}

/* Returns NULL unless it is the base64 of a text. */
static char *decode_base64(const char *encoded)
{
    gsize length;
    g_autofree guint8 *bytes = g_base64_decode(encoded, &length);
    g_autofree char *again = g_base64_encode(bytes, length);

    return strcmp(again, encoded) == 0 && g_utf8_validate((char *)bytes, (gssize)length, NULL)
               ? g_strndup((char *)bytes, length)
               : NULL;
}

/* The keeper looks for a placeholder inside Basic authentication, so that is where it goes. */
static char *redact_base64(Redactor *redactor, const AjField *field, const AjFind *find,
                           const char *decoded)
{
    g_autoptr(GArray) parts = aj_finds_new();
    g_autoptr(GString) text = g_string_new(NULL);
    const char *end = decoded + strlen(decoded);
    const char *at = decoded;

    if (find->encoding == AJ_ENCODING_BASIC && strchr(decoded, ':') != NULL)
        aj_scan_userinfo(parts, decoded, end);
    if (parts->len == 0)
        aj_finds_add(parts, decoded, end, AJ_ENCODING_NONE);
    for (guint i = 0; i < parts->len; i++) {
        const AjFind *part = &g_array_index(parts, AjFind, i);
        g_autofree char *value = g_strndup(part->start, part->end - part->start);

        g_string_append_len(text, at, part->start - at);
        g_string_append(text, add_secret(redactor, field, find, value));
        at = part->end;
    }
    g_string_append(text, at);
    return g_base64_encode((const guint8 *)text->str, text->len);
}

/* Returns the text that takes the place of a find. */
static char *redact_find(Redactor *redactor, const AjField *field, const AjFind *find)
{
    g_autofree char *written = g_strndup(find->start, find->end - find->start);
    g_autofree char *decoded = find->encoding == AJ_ENCODING_NONE ? NULL
                               : find->encoding == AJ_ENCODING_URL
                                   ? g_uri_unescape_string(written, NULL)
                                   : decode_base64(written);

    if (decoded != NULL && find->encoding != AJ_ENCODING_URL)
        return redact_base64(redactor, field, find, decoded);
    return g_strdup(add_secret(redactor, field, find, decoded != NULL ? decoded : written));
}

static gboolean is_full(const Redactor *redactor)
{
    return redactor->answer->len > AJ_REDACT_MAX_SECRETS * AJ_REDACT_STRING_COUNT;
}

static void redact_field(Redactor *redactor, const AjField *field, const GArray *finds)
{
    const AjDocument *document = redactor->document;
    const char *at = field->start;
    const char *decoded = field->text->str;

    for (guint i = 0; i < finds->len && !is_full(redactor); i++) {
        const AjFind *find = &g_array_index(finds, AjFind, i);

        if (redactor->has_placeholders && aj_skip_word(find->start) == find->end &&
            g_strstr_len(find->start, find->end - find->start, "agentjail") != NULL)
            continue;

        g_autofree char *replacement = redact_find(redactor, field, find);
        const char *placeholder =
            redactor->answer
                ->pdata[redactor->answer->len - AJ_REDACT_STRING_COUNT + AJ_REDACT_PLACEHOLDER];

        if (g_strv_contains(redactor->spared, placeholder))
            continue;
        for (; decoded < find->end; at++) {
            guint8 role = document->roles[at - document->text];

            if (role != AJ_BYTE_SYNTAX && decoded >= find->start) {
                g_string_append_len(redactor->text, redactor->copied, at - redactor->copied);
                g_string_append(redactor->text, replacement);
                *replacement = '\0';
                redactor->copied = at + 1;
            }
            decoded += role == AJ_BYTE_TEXT;
        }
    }
}

static GStrv redact(const AjDocument *document, char **arguments, int format)
{
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Redactor redactor = {
        .document = document,
        .source = arguments[1],
        .spared = (const char *const *)arguments + 2,
        .has_variables = formats[format].has_variables,
        .is_git = formats[format].read == aj_read_git_config,
        .has_placeholders = formats[format].read == aj_read_conversation,
        .counts = counts,
        .numbers = numbers,
        .answer = g_ptr_array_new(),
        .text = g_string_new(NULL),
        .copied = document->text,
    };
    const AjField *previous = NULL;

    for (guint i = 0; i < document->fields->len && !is_full(&redactor); i++) {
        const AjField *field = document->fields->pdata[i];
        g_autoptr(GArray) finds = aj_find_secrets(field, previous, redactor.has_variables);

        redact_field(&redactor, field, finds);
        previous = field->kind != AJ_FIELD_COMMENT ? field : previous;
    }

    g_clear_pointer(&redactor.servers, g_hash_table_unref);
    g_string_append(redactor.text, is_full(&redactor) ? "" : redactor.copied);
    g_ptr_array_insert(redactor.answer, 0, g_string_free(redactor.text, FALSE));
    g_ptr_array_insert(redactor.answer, 0, g_strdup(""));
    g_ptr_array_add(redactor.answer, NULL);
    return (GStrv)g_ptr_array_free(redactor.answer, FALSE);
}

GStrv aj_parse_redact(const GString *input, char **arguments)
{
    if (g_strv_length(arguments) < 2 || strlen(input->str) != input->len)
        return NULL;

    for (gsize i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (strcmp(formats[i].name, arguments[0]) != 0)
            continue;

        g_autoptr(AjDocument) document = aj_document_new(input->str);
        if (formats[i].read(document))
            return redact(document, arguments, (int)i);

        guint line = 1;
        for (const char *at = document->text; at < document->at; at++)
            line += *at == '\n';

        g_autofree char *number = g_strdup_printf("%u", line);
        return AJ_ANSWER(number);
    }
    return NULL;
}

#include "helpers/parse/redact/scan.h"

#include "common/text.h"
#include "helpers/parse/redact/looks.h"

#define WORD_CHARACTERS AJ_ALPHANUMERIC "_-"

enum {
    MAX_SCHEME_PREFIX = 10, /* as in jdbc:mysql:// and sparse+https:// */
    MAX_KEY_LENGTH = 128,
    MAX_HARMLESS_LENGTH = 100, /* of a named value, which is scanned again if it stays */
};

static void find_clear(gpointer data)
{
    AjFind *find = data;

    g_free(find->url);
    g_free(find->header);
}

GArray *aj_finds_new(void)
{
    GArray *finds = g_array_new(FALSE, FALSE, sizeof(AjFind));

    g_array_set_clear_func(finds, find_clear);
    return finds;
}

AjFind *aj_finds_add(GArray *finds, const char *start, const char *end, AjEncoding encoding)
{
    g_array_append_vals(finds, &(AjFind){ .start = start, .end = end, .encoding = encoding }, 1);
    return &g_array_index(finds, AjFind, finds->len - 1);
}

void aj_finds_set_header(GArray *finds, guint first, const char *name, gsize length)
{
    for (guint i = first; i < finds->len; i++)
        if (g_array_index(finds, AjFind, i).header == NULL)
            g_array_index(finds, AjFind, i).header = g_strndup(name, length);
}

/* The length of "Bearer " or the like at `at`, or 0. */
static gsize scheme_length(const char *at)
{
    static const char *const schemes[] = { "Bearer ", "Basic ", "Token " };

    for (gsize i = 0; i < G_N_ELEMENTS(schemes); i++)
        if (g_ascii_strncasecmp(at, schemes[i], strlen(schemes[i])) == 0)
            return strlen(schemes[i]);
    return 0;
}

/*
 * The length of the reference at `at`, or 0: ${NAME}, ${env:NAME}, {env:NAME} or {file:PATH}. Of
 * ${NAME:-DEFAULT} it counts only what is before the default, which may be a secret.
 */
static gsize reference_length(const char *at, const char *end)
{
    const char *name = at[0] == '$' && at[1] == '{'                                    ? at + 2
                       : strncmp(at, "{env:", 5) == 0 || strncmp(at, "{file:", 6) == 0 ? at + 1
                                                                                       : end;
    const char *after = name + strspn(name, AJ_ALPHANUMERIC "_.");

    if (name >= end || after == name)
        return 0;
    if (*after == '-' || (*after == ':' && (after[1] == '-' || after[1] == '=')))
        after += *after == ':';
    else if (*after == ':' || *after == '?')
        after += strspn(after, WORD_CHARACTERS ":?~/. ");
    return after < end && strchr("}-=", *after) != NULL ? after + 1 - at : 0;
}

static void add_literal(GArray *finds, const char *start, const char *end, AjEncoding encoding,
                        gboolean unless_harmless)
{
    if (!aj_consists_of(start, end, " \t\r\n:/@.,*-_=\\") && !aj_looks_inert(start, end) &&
        !(unless_harmless && aj_looks_harmless(start, end)))
        aj_finds_add(finds, start, end, encoding);
}

void aj_finds_add_value(GArray *finds, const char *start, const char *end, gboolean unless_harmless)
{
    gsize scheme = MIN(scheme_length(start), (gsize)(end - start));
    AjEncoding encoding =
        scheme > 0 && g_ascii_tolower(start[1]) == 'a' ? AJ_ENCODING_BASIC : AJ_ENCODING_NONE;
    int open_defaults = 0;

    start += scheme;
    for (const char *at = start; at < end;) {
        gsize length = *at == '}' && open_defaults > 0 ? 1 : reference_length(at, end);

        if (length == 0) {
            at++;
            continue;
        }
        add_literal(finds, start, at, encoding, unless_harmless);
        open_defaults += *at == '}' ? -1 : at[length - 1] != '}';
        start = at += length;
    }
    add_literal(finds, start, end, encoding, unless_harmless);
}

/* Where the run of base64 or the like at `at` ends. It may hold the characters of `more`. */
static const char *skip_run(const char *at, const char *more)
{
    while (aj_is_word_character(*at) || (*at != '\0' && strchr(more, *at) != NULL))
        at++;
    return g_ascii_isalnum(at[strspn(at, "=")]) ? at : at + strspn(at, "=");
}

/* Certificates and public keys stay. A key's lines may end in a "\n" that is not decoded. */
static const char *scan_pem(GArray *finds, const char *at, AjScanMode mode)
{
    const char *label = at + strlen("-----BEGIN ");
    gsize length = strspn(label, G_CSET_A_2_Z G_CSET_DIGITS " ");
    g_autofree char *name = g_strndup(label, length);

    if (aj_text_matches("|.*(CERTIFICATE|PUBLIC KEY|PARAMETERS|SIGNATURE).*", name))
        return label;

    const char *start = label + length + strspn(label + length, "-");
    const char *footer = strstr(start, "-----END");
    const char *end = footer != NULL ? footer : start + strlen(start);

    while (start < end && (g_ascii_isspace(*start) || strncmp(start, "\\n", 2) == 0))
        start += *start == '\\' ? 2 : 1;
    /* A prompt or a pattern may only name the header. */
    if (footer == NULL && mode <= AJ_SCAN_CODE && !aj_looks_random(start, skip_run(start, "+/")))
        return start;
    while (start < end && (g_ascii_isspace(end[-1]) || strncmp(end - 2, "\\n", 2) == 0))
        end -= end[-1] == 'n' ? 2 : 1;
    if (start < end)
        aj_finds_add(finds, start, end, AJ_ENCODING_NONE);
    return MAX(start, end);
}

static const char *skip_quote(const char *at)
{
    return at + (at[0] == '\\' && at[1] == '"' ? 2 : *at == '"' || *at == '\'');
}

/* Where the value at `at` ends: at its closing quote, or as a word of a command or query does. */
static const char *find_value_end(const char *at, gboolean is_quoted)
{
    const char *end = at + strcspn(at, !is_quoted      ? " \t\r\n\"'`&;<>"
                                       : at[-1] == '"' ? "\"\r\n"
                                                       : "'\r\n");
    gboolean has_reference = memchr(at, '{', end - at) != NULL;

    while (end > at && (end[-1] == '\\' || (!is_quoted && strchr(",.:*)]", end[-1]) != NULL) ||
                        (!is_quoted && end[-1] == '}' && !has_reference)))
        end--;
    return end;
}

/* In a hook these are code: $name, $(command), ${name%.*}, a pattern, a format or a lookup. */
static gboolean is_code(const char *start, const char *end)
{
    static const char code[] =
        "\\$(\\w*|\\(.*)|\\|([a-z_]+[=:|].*)?|(\\[[A-Za-z0^]|\\\\[sSw]|\\.[*+{]).*|"
        "%[sd](\\\\n)?|(os|process|sys)\\.[a-z]+[.[(].*";
    g_autofree char *text = g_strndup(start, end - start);

    return aj_text_matches(code, text) ||
           (g_str_has_prefix(text, "${") && reference_length(start, end) == 0);
}

static gboolean is_random_parameter(const char *start, const char *end)
{
    g_autofree char *text = g_uri_unescape_segment(start, end, NULL);

    return text != NULL && aj_looks_random(text, text + strlen(text));
}

/*
 * Scans NAME=VALUE, NAME: VALUE, --name VALUE or Bearer VALUE, whose name is the word from `word`
 * to `after`. Returns the end of the value if that needs no more scanning, or NULL.
 */
static const char *scan_named_value(GArray *finds, const char *word, const char *after,
                                    gboolean is_in_query, AjScanMode mode)
{
    const char *separator = skip_quote(after) + strspn(skip_quote(after), " \t");
    gboolean is_assigned = *separator == '=' || *separator == ':';
    gboolean is_scheme = scheme_length(word) == (gsize)(after - word) + 1;
    const char *gap = separator + is_assigned;

    /* As in git's key::ssh-ed25519. */
    if (is_assigned ? *gap == ':' && *separator == ':'
                    : *after != ' ' || (*word != '-' && !is_scheme))
        return NULL;

    gap += *separator == '=' && gap == after + 1 ? 0 : strspn(gap, " \t");

    const char *start = skip_quote(gap);
    const char *value = start + (start == gap ? scheme_length(start) : 0);
    g_autofree char *name = g_strndup(word, after - word);
    AjNameRank rank = is_scheme && !is_assigned ? AJ_NAME_SUSPECT : aj_rank_name(name);
    gboolean is_variable =
        gap == after + 1 && *after == '=' &&
        (mode == AJ_SCAN_VARIABLE || aj_consists_of(word, after, G_CSET_A_2_Z G_CSET_DIGITS "_") ||
         (is_in_query && !aj_text_matches("(?i).*(id|ref|rev|sha)|v", name)));

    if (rank == AJ_NAME_ORDINARY && !is_variable)
        return NULL;

    const char *end =
        rank == AJ_NAME_ORDINARY ? skip_run(value, "+/%") : find_value_end(value, start != gap);
    /* In a sentence such as "token: ask your admin", the next word is not the value. */
    gboolean is_prose = *separator == ':' && start == gap && value == start &&
                        (gap == separator + 1 || strchr("\r\n\"'", *end) == NULL);
    guint count = finds->len;

    if (end == value || (!is_assigned && *value == '-') ||
        ((rank == AJ_NAME_ORDINARY || (is_scheme && !is_assigned)) &&
         !is_random_parameter(value, end)))
        return NULL;
    if (is_code(value, end))
        return start == gap && end - value > MAX_HARMLESS_LENGTH ? end : NULL;
    aj_finds_add_value(finds, is_scheme && !is_assigned && start == gap ? word : start, end,
                       (rank != AJ_NAME_SECRET || is_prose) && end - value <= MAX_HARMLESS_LENGTH);
    if (*separator == ':')
        aj_finds_set_header(finds, count, word, after - word);
    return finds->len > count ? end : NULL;
}

/* As in curl -u USER:PASSWORD. */
static const char *scan_user_option(GArray *finds, const char *word)
{
    if (strncmp(word, "-u ", 3) != 0 && strncmp(word, "--user ", 7) != 0)
        return NULL;

    const char *start = skip_quote(strchr(word, ' ') + 1);
    const char *end = find_value_end(start, start[-1] != ' ');

    if (memchr(start, ':', end - start) == NULL)
        return NULL;
    aj_scan_userinfo(finds, start, end);
    return end;
}

static const char *scan_token(GArray *finds, const char *word)
{
    const char *start = word + strspn(word, "-");
    const char *end = aj_skip_word(start);

    for (int dots = 0; dots < 2 && *end == '.' && aj_is_word_character(end[1]); dots++)
        end = aj_skip_word(end + 1);
    return aj_looks_like_token(start, end) ? aj_finds_add(finds, start, end, AJ_ENCODING_NONE)->end
                                           : NULL;
}

/* No part of a run is random if the whole is not, so the words before *examined are skipped. */
static const char *scan_random(GArray *finds, const char *word, const char **examined)
{
    const char *start = word + strspn(word, "-");

    if (word < *examined)
        return NULL;
    *examined = skip_run(start, "+/");
    return aj_looks_random(start, *examined)
               ? aj_finds_add(finds, start, *examined, AJ_ENCODING_NONE)->end
               : NULL;
}

/* As in getenv("KEY", "...") and Client("..."). Names, alphabets and long blobs are no keys. */
static gboolean is_key_sized_string(const char *at, char before)
{
    if (before != '"' && before != '\'')
        return FALSE;

    const char *end = skip_run(at, "+/");
    g_autofree char *text = g_strndup(at, MIN(end - at, MAX_KEY_LENGTH));

    return *end == before && end - at <= MAX_KEY_LENGTH &&
           aj_text_matches("(?=.{20}).*\\d\\D+\\d.*", text) &&
           !aj_text_matches("(?i).*(abcdef|012345).*|.*_.*_.*|.*/.*/.*/.*", text);
}

void aj_scan(GArray *finds, const char *text, AjScanMode mode)
{
    gboolean is_one_word = strpbrk(text, " \t\r\n") == NULL;
    gboolean has_curl = FALSE;
    const char *examined = text;
    const char *at = text;

    while (*at != '\0') {
        const char *after = aj_skip_word(at);
        const char *next = NULL;
        char before = at > text ? at[-1] : ' ';
        gboolean starts_query = before == '?' || before == '#';

        has_curl |= strncmp(at, "curl ", 5) == 0;
        if (after == at)
            next = at + 1 + (at[0] == '\\' && at[1] == 'n');
        else if (strncmp(at, "-----BEGIN ", 11) == 0)
            next = scan_pem(finds, at, mode);
        else if (strncmp(after, "://", 3) == 0)
            next = aj_scan_url(finds, at, is_one_word && at - text <= MAX_SCHEME_PREFIX, mode);
        else if (has_curl)
            next = scan_user_option(finds, at);
        if (next == NULL)
            next = scan_token(finds, at);
        if (next == NULL &&
            (mode == AJ_SCAN_COMMENT || (mode == AJ_SCAN_VARIABLE && starts_query) ||
             (mode == AJ_SCAN_CODE && is_key_sized_string(at, before))))
            next = scan_random(finds, at, &examined);
        /* As in [ "$token" = none ]. */
        if (next == NULL && before != '$')
            next = scan_named_value(finds, at, after, before == '?' || before == '&', mode);
        at = next != NULL ? next : after;
    }
}

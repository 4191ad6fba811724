#include "helpers/parse/redact/looks.h"

#include "common/text.h"
#include "policy/secret_names.h"
#include "protocol/login.h"

enum {
    MIN_RANDOM_LENGTH = 16,
    MIN_TOKEN_LENGTH = 12, /* after its prefix */
    MAX_NAME_LENGTH = 128,
    MAX_KNOWN_NAMES = 4096,
};

/* Such as "mail", "readOnly", "HS256", "7d" and "log4j". Random text seldom splits into these. */
#define WORD                                                                                       \
    "(?:(?:[a-z]{1,14}(?:[A-Z][a-z]{2,13}){0,3}|(?:[A-Z][a-z]{1,13}){1,4}|[A-Z]{1,14})\\d{0,4}|"   \
    "\\d{1,20}|\\d{1,4}[a-zA-Z]{1,3}|[a-z]{1,4}\\d\\d?[a-z])(?![a-zA-Z0-9])"
#define WORDS "(?:" WORD "|[^a-zA-Z0-9])*+"

/* At most 40 characters of UTF-8. */
#define SHORT_ITEM "(?:[^,./@(\\r\\n][\\x80-\\xbf]*+){0,40}+"

static gboolean matches(const char *pattern, const char *start, const char *end)
{
    g_autofree char *text = g_strndup(start, end - start);

    return aj_text_matches(pattern, text);
}

static AjNameRank rank_name(const char *name)
{
    static const char secret[] =
        ".*(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|(API|ACCESS|SECRET|PRIVATE)_?KEY|"
        "(?<!ASK|BY|COM)PASS|PASSCODE|PWD|[A-Z]_PS?W|_PAT|AUTHORIZATION|^__AUTH)_+";
    static const char suspect[] = ".*(_(MNEMONIC|SEED_PHRASE|SALT|PEPPER|PIN|PSK|PW|SIG|SIGNATURE|"
                                  "TOTP)|"
                                  "(APP|AUTH|ENCRYPTION|JWT|LICENSE|MASTER)KEY)_.*";
    /* An app needs these values, which describe a secret and are judged by their looks. */
    static const char about[] =
        ".*_(AGE|ALGO(RITHM)?|AT|AUDIENCE|AUTHORITY|BACKEND|BROKER|CALLBACK|DATE|DAYS|DOMAIN|"
        "DRIVER|DURATION|EMAIL|EXPIR[A-Z]+(_IN)?(_SEC)?|GUARD|HEADER|HOST|HOURS|ISSUER|LEN(GTH)?|"
        "LIFETIME|MAX_TOKEN|MINUTES|MODEL|NAME|PREFIX|PROVIDER|REALM|REDIRECT|REGION|ROUNDS|"
        "SAME_?SITE|SCOPES?|SECONDS|SECURE|SERVER|SIZE|STRATEGY|TABLE|TIME|UR[IL]|USER(NAME)?|"
        "VALIDITY|VERSION)_";
    g_autofree char *words = aj_name_mark_words(name);
    AjNameRank rank = aj_text_matches(secret, words) ? AJ_NAME_SECRET
                      : aj_name_looks_secret(name) || aj_text_matches(suspect, words)
                          ? AJ_NAME_SUSPECT
                          : AJ_NAME_ORDINARY;

    return rank == AJ_NAME_ORDINARY || aj_text_matches(about, words) ? AJ_NAME_ORDINARY : rank;
}

/* A large file repeats a few names, and the patterns are slow. */
AjNameRank aj_rank_name(const char *name)
{
    static GHashTable *known;
    const char *tail = name + MAX(strlen(name), MAX_NAME_LENGTH) - MAX_NAME_LENGTH;
    gpointer rank;

    if (known == NULL)
        known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (g_hash_table_size(known) == MAX_KNOWN_NAMES)
        g_hash_table_remove_all(known);
    if (!g_hash_table_lookup_extended(known, tail, NULL, &rank)) {
        rank = GINT_TO_POINTER(rank_name(tail));
        g_hash_table_insert(known, g_strdup(tail), rank);
    }
    return GPOINTER_TO_INT(rank);
}

gboolean aj_consists_of(const char *start, const char *end, const char *set)
{
    while (start < end && strchr(set, *start) != NULL)
        start++;
    return start == end;
}

static gboolean is_words(const char *start, const char *end)
{
    /* The second is a variable's name, such as N8N_HOST. */
    return matches(WORDS "|(?=.*_)([A-Z]*+\\d{0,2}+[A-Z]*+(_|\\z))++", start, end);
}

/* Base64 can begin with a slash too, but hardly with a directory's name. */
static gboolean is_path(const char *start, const char *end)
{
    return start < end && strchr("~./", *start) != NULL &&
           matches("((~|\\.\\.?)/|/[a-z]{3,}/)[-\\w./@+~:]*", start, end);
}

/* Names such as npm_config_registry and pypi-remote-cache have a token's prefix too. */
static gboolean has_token_prefix(const char *text, gsize shortest_rest)
{
    gsize prefix = aj_secret_prefix_length(text);

    return prefix > 0 && strlen(text) >= prefix + shortest_rest &&
           (aj_text_matches("(gh._|github_pat_|glpat-|sk-ant-|sk-proj-|.k_live_|xox.-).*", text) ||
            !is_words(text + prefix, text + strlen(text)));
}

gboolean aj_looks_harmless(const char *start, const char *end)
{
    /* A passphrase is one long item. Oracle writes user/password@host:port. */
    static const char is_short[] =
        "(?![^:]*+:\\S+@|\\w++/[^@]++@\\S+[:/])" SHORT_ITEM "([,./@(]" SHORT_ITEM ")*+";
    g_autofree char *text = g_strndup(start, end - start);

    return is_path(start, end) ||
           (aj_text_matches(is_short, text) && is_words(start, end) && !has_token_prefix(text, 1));
}

gboolean aj_looks_inert(const char *start, const char *end)
{
    /* A key may be a command in a table of permissions, or a package such as jsonwebtoken. */
    static const char inert[] =
        "(?i:true|false|yes|no|on|off|null|none|[01])|allow|ask|deny|latest|[~^]?\\d+(\\.\\d+){2}|"
        "\\$[A-Z_]+(\\d[A-Z_]+)?\\d?|\\$\\([a-z]+ [^\\r\\n]*\\)|\\{\\{[^\\r\\n]*\\}\\}|"
        "op://[-\\w ./]+|[-\\w./~%$]+\\.(json|pem|key|crt|p8|p12)";

    return (is_path(start, end) && is_words(start, end)) || matches(inert, start, end);
}

gboolean aj_looks_random(const char *start, const char *end)
{
    /* A name may have one short part that is no word, as in uploads-eu-8f3a2b. */
    static const char name[] = WORDS "[a-zA-Z0-9]{1,8}+(?![a-zA-Z0-9])" WORDS;

    /* Claude Code remembers the end of each key that was approved, a placeholder's too. */
    return end - start >= MIN_RANDOM_LENGTH && strncmp(start, AJ_LOGIN_MARK, end - start) != 0 &&
           aj_consists_of(start, end, AJ_ALPHANUMERIC "+/=_-") && !is_path(start, end) &&
           !is_words(start, end) && !matches(name, start, end);
}

gsize aj_jwt_claims_length(const char *text)
{
    const char *at = text;

    if (strncmp(text, "eyJ", 3) != 0)
        return 0;
    for (int part = 0; part < 2; part++) {
        at = aj_skip_word(at);
        if (*at++ != '.')
            return 0;
    }
    /* An encrypted token has more parts, and no claims to show. */
    return *at != '\0' && *aj_skip_word(at) == '\0' ? at - text : 0;
}

gboolean aj_looks_like_token(const char *start, const char *end)
{
    if (end - start < MIN_TOKEN_LENGTH)
        return FALSE;

    g_autofree char *text = g_strndup(start, end - start);

    return aj_jwt_claims_length(text) > 0 || has_token_prefix(text, MIN_TOKEN_LENGTH);
}

#include "policy/secret_names.h"

#include "common/text.h"

char *aj_name_mark_words(const char *name)
{
    GString *words = g_string_new("_");

    for (const char *at = name; *at != '\0'; at++) {
        g_string_append_c(words, g_ascii_isalpha(*at) ? g_ascii_toupper(*at) : '_');
        if (at[1] == '\0' || (g_ascii_islower(*at) && g_ascii_isupper(at[1])))
            g_string_append_c(words, '_');
    }
    return g_string_free(words, FALSE);
}

gboolean aj_name_looks_secret(const char *name)
{
    /* The first group may end a longer word, as in PGPASSWORD. TOKENS is nearly always a count. */
    static const char secret[] =
        ".*(TOKEN|SECRETS?|PASSWORDS?|PASSWD|PASSPHRASE|CREDENTIALS?|"
        "(_|API|ACCESS|SECRET|PRIVATE)KEYS?|(ACCESS|API|AUTH|REFRESH)_TOKENS|"
        "_(AUTH|AUTHORIZATION|BEARER|COOKIE|CREDS|JWT|PASS|PAT)|[A-Z]_PWD)_.*";
    /* Such a last word makes it a setting about a secret. */
    static const char about[] =
        ".*_(BUDGET|CLIENT_ID|COUNT|DESCRIPTOR|DIR|ENDPOINT|FD|FILE|HELPER|HOSTS|LIMIT|MAX|"
        "MECHANISM|METHOD|MODE|MS|PATH|PORT|SOURCE|THRESHOLD|TIMEOUT|TTL|TYPE|VAR)_";
    g_autofree char *words = aj_name_mark_words(name);

    return aj_text_matches(secret, words) && !aj_text_matches(about, words);
}

gboolean aj_text_has_url_password(const char *text)
{
    /* People leave "/" and "#" in a password unescaped, so only digits before them are a port. */
    return aj_text_matches("(?si).*(://[^\\s/:@[]*:(?!\\d+[/?#])[^\\s@]+|https?://[^\\s/?#@]+)@.*",
                           text);
}

gsize aj_secret_prefix_length(const char *value)
{
    /* A longer one comes before its own prefix. */
    static const char *const prefixes[] = {
        "sk-ant-api03-", "sk-ant-oat01-", "sk-ant-",  "sk-proj-",  "sk-or-v1-", "sk-",
        "github_pat_",   "ghp_",          "gho_",     "ghr_",      "ghs_",      "ghu_",
        "glpat-",        "AIza",          "GOCSPX-",  "ya29.",     "AKIA",      "npm_",
        "pypi-",         "hf_",           "gsk_",     "xai-",      "xapp-",     "xoxb-",
        "xoxp-",         "SG.",           "sk_live_", "sk_test_",  "rk_live_",  "rk_test_",
        "whsec_",        "sntrys_",       "lin_api_", "dckr_pat_",
    };

    for (gsize i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (*value == *prefixes[i] && strncmp(value, prefixes[i], strlen(prefixes[i])) == 0)
            return strlen(prefixes[i]);
    return 0;
}

gboolean aj_name_holds_headers(const char *name)
{
    return g_str_has_suffix(name, "_HEADERS");
}

#include "policy/signing.h"

#include "common/error.h"
#include "policy/line.h"

static const struct {
    const char *name;
    const char *deed;
} purposes[AJ_PURPOSE_COUNT] = {
    [AJ_PURPOSE_LOGIN] = { "login", "log in as you" },
    [AJ_PURPOSE_COMMIT] = { "commit", "sign commits and tags" },
    [AJ_PURPOSE_OTHER] = { "other", "sign what is neither a login nor a commit" },
};

static AjPurpose find_purpose(const char *name)
{
    AjPurpose purpose = 0;

    while (purpose < AJ_PURPOSE_COUNT && g_ascii_strcasecmp(name, purposes[purpose].name) != 0)
        purpose++;
    return purpose;
}

gboolean aj_signing_is_subject(const char *text)
{
    const char *rest;
    g_autofree char *service = aj_line_first_word(text, &rest);

    return g_ascii_strcasecmp(service, AJ_SIGNING_SERVICE) == 0;
}

char *aj_signing_make_subject(AjPurpose purpose, const char *fingerprint)
{
    return g_strjoin(" ", AJ_SIGNING_SERVICE, purposes[purpose].name, fingerprint, NULL);
}

char *aj_signing_read_subject(const char *text, GError **error)
{
    g_autofree char *words = aj_line_unquote(text + strlen(AJ_SIGNING_SERVICE));
    const char *rest;
    g_autofree char *name = aj_line_first_word(words, &rest);
    g_autofree char *key = aj_line_unquote(rest);
    AjPurpose purpose = find_purpose(name);

    if (*words == '\0')
        return g_strdup(AJ_SIGNING_SERVICE);
    if (purpose == AJ_PURPOSE_COUNT)
        aj_fail(error, "'%.80s' is not a use of a key; write login, commit or other", name);
    else if (*key != '\0' &&
             !g_regex_match_simple("^SHA256:[A-Za-z0-9+/]{43}\\z", key, G_REGEX_RAW, 0))
        aj_fail(error, "'%.80s' is not a key's fingerprint; copy SHA256:... from ssh-add -l", key);
    else
        return aj_signing_make_subject(purpose, *key == '\0' ? NULL : key);
    return NULL;
}

char *aj_signing_describe(const AjRule *rule)
{
    g_auto(GStrv) words = g_strsplit(rule->subject, " ", 3);
    const char *key = words[1] == NULL ? NULL : words[2];
    AjPurpose purpose = words[1] == NULL ? AJ_PURPOSE_COUNT : find_purpose(words[1]);

    return g_strdup_printf("%s %s with %s%s in your SSH agent%s",
                           rule->verdict == AJ_VERDICT_ALLOW ? "can"
                           : rule->verdict == AJ_VERDICT_ASK ? "can list your keys, and ask to"
                                                             : "cannot",
                           purpose == AJ_PURPOSE_COUNT ? "log in as you or sign"
                                                       : purposes[purpose].deed,
                           key == NULL ? "any key" : "the key ", key == NULL ? "" : key,
                           rule->verdict == AJ_VERDICT_ALLOW ? ", without asking" : "");
}

const AjRule *aj_signing_find_grant(const AjPolicy *policy)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_SERVICES];

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (rule->verdict != AJ_VERDICT_DENY && aj_signing_is_subject(rule->subject))
            return rule;
    }
    return NULL;
}

/* Subjects have been validated word by word, so a matching prefix ends at a word's end. */
static const AjRule *find(const GPtrArray *rules, const char *subject)
{
    const AjRule *best = NULL;

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (g_str_has_prefix(subject, rule->subject) &&
            (best == NULL || strlen(rule->subject) > strlen(best->subject)))
            best = rule;
    }
    return best;
}

const AjRule *aj_signing_judge(const AjPolicy *policy, const char *subject)
{
    const AjRule *rule = find(policy->rules[AJ_SECTION_SERVICES], subject);
    const AjRule *answer = find(policy->answers[AJ_SECTION_SERVICES], subject);

    return rule != NULL && rule->verdict == AJ_VERDICT_ASK && answer != NULL &&
                   strlen(answer->subject) >= strlen(rule->subject)
               ? answer
               : rule;
}

#include "learn/suggestions.h"

#include "common/path.h"
#include "common/text.h"
#include "learn/grants.h"
#include "policy/expand.h"
#include "policy/line.h"
#include "policy/reader.h"

enum {
    MOST_NAMED = 4,
};

static void suggestion_free(gpointer data)
{
    AjSuggestion *suggestion = data;

    g_free(suggestion->subject);
    g_free(suggestion->warning);
    g_ptr_array_unref(suggestion->programs);
    g_ptr_array_unref(suggestion->details);
    g_free(suggestion);
}

/* Spells a path relative to the project or the home, so that the rule works for a whole team. */
static char *spell_path(const char *path, const AjPlan *plan)
{
    const char *project = plan->policy->context->project;
    g_autofree char *beside = g_path_get_dirname(project);
    const char *rest = aj_path_beneath(path, project);
    const char *start = "./";

    if (rest == NULL && aj_path_beneath(plan->files->home, beside) == NULL) {
        rest = aj_path_beneath(path, beside);
        start = "../";
    }
    if (rest == NULL) {
        rest = aj_path_beneath(path, plan->files->home);
        rest = rest != NULL ? rest : aj_path_beneath(path, plan->policy->context->home);
        start = "~/";
    }

    g_autofree char *escaped = aj_glob_escape(rest != NULL ? rest : path);
    return g_strconcat(rest != NULL ? start : "", escaped, NULL);
}

char *aj_suggestion_format(const AjSuggestion *suggestion)
{
    g_autofree char *subject = aj_rule_format_subject(&(AjRule){ .subject = suggestion->subject });

    return g_strdup_printf("%s = %s", subject, aj_verdict_name(suggestion->verdict));
}

/* The jail chose the subject, so check that the line parses back to the same rule. */
static gboolean reads_back(const AjSuggestion *suggestion, const AjPlan *plan)
{
    g_autofree char *text = aj_suggestion_format(suggestion);
    g_autofree char *shown = aj_text_escape(text);
    g_auto(AjLine) line = { 0 };
    g_autoptr(AjRule) rule = NULL;

    return strcmp(text, shown) == 0 && aj_line_parse(text, &line, NULL) &&
           g_strcmp0(line.subject, suggestion->subject) == 0 &&
           aj_read_rule(suggestion->section, line.subject, line.value,
                        &(AjOrigin){ "learn", 1, AJ_LAYER_PROJECT }, plan->policy->context, &rule,
                        NULL) &&
           rule != NULL && rule->verdict == suggestion->verdict;
}

static void add_once(GPtrArray *names, const char *name)
{
    if (name != NULL && names->len < MOST_NAMED &&
        !g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
        g_ptr_array_add(names, g_strdup(name));
}

static void suggest(GHashTable *suggestions, const AjRefusal *refusal, const AjPlan *plan)
{
    g_autofree char *subject = refusal->section == AJ_SECTION_FILESYSTEM
                                   ? spell_path(refusal->subject, plan)
                                   : g_strdup(refusal->subject);
    char *key =
        g_strdup_printf("%c%d%s", 'a' + refusal->section, refusal->warning != NULL, subject);
    AjSuggestion *suggestion = g_hash_table_lookup(suggestions, key);

    if (suggestion == NULL) {
        suggestion = g_new(AjSuggestion, 1);
        *suggestion = (AjSuggestion){ refusal->section,
                                      g_steal_pointer(&subject),
                                      refusal->verdict,
                                      g_strdup(refusal->warning),
                                      g_ptr_array_new_null_terminated(1, g_free, TRUE),
                                      g_ptr_array_new_null_terminated(1, g_free, TRUE) };
        if (suggestion->warning == NULL && !reads_back(suggestion, plan))
            suggestion->warning = g_strdup("cannot be written in a profile");
    }
    g_hash_table_insert(suggestions, key, suggestion);
    suggestion->verdict = MAX(suggestion->verdict, refusal->verdict);
    add_once(suggestion->programs, refusal->program);
    add_once(suggestion->details, refusal->detail);
}

static GHashTable *find_dialled_hosts(const AjRefusals *refusals)
{
    GHashTable *hosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = 0; i < refusals->all->len; i++) {
        const AjRefusal *refusal = refusals->all->pdata[i];
        const char *colon = strrchr(refusal->subject, ':');

        if (refusal->section == AJ_SECTION_NETWORK && colon != NULL)
            g_hash_table_add(hosts, g_strndup(refusal->subject, colon - refusal->subject));
    }
    return hosts;
}

/* A rule for HOST:PORT would beat a suggested rule for HOST alone. */
static gboolean has_rule_of_its_own(const char *subject, const AjPolicy *policy)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_NETWORK];

    for (guint i = 0; i < rules->len; i++)
        if (strcmp(((const AjRule *)rules->pdata[i])->subject, subject) == 0)
            return TRUE;
    return FALSE;
}

static void suggest_host(GHashTable *suggestions, const AjRefusal *refusal, GHashTable *dialled,
                         const AjPlan *plan)
{
    g_autofree char *subject = g_strdup(refusal->subject);
    AjRefusal general = *refusal;

    /* A refused connection has the port, so it replaces the refused lookup of its host. */
    if (g_hash_table_contains(dialled, subject))
        return;
    /* A rule without a port covers 80 and 443. */
    if ((g_str_has_suffix(subject, ":443") || g_str_has_suffix(subject, ":80")) &&
        !g_str_has_prefix(subject, "localhost:") && !has_rule_of_its_own(subject, plan->policy))
        *strrchr(subject, ':') = '\0';
    general.subject = subject;
    suggest(suggestions, &general, plan);
}

GPtrArray *aj_suggestions_make(const AjRefusals *refusals, const AjPlan *plan)
{
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) dialled = find_dialled_hosts(refusals);
    g_autoptr(AjRefusals) grants = aj_grants_merge(refusals, plan);
    GPtrArray *suggestions = g_ptr_array_new_with_free_func(suggestion_free);

    for (guint i = 0; i < grants->all->len; i++)
        suggest(by_key, grants->all->pdata[i], plan);
    for (guint i = 0; i < refusals->all->len; i++) {
        const AjRefusal *refusal = refusals->all->pdata[i];

        if (refusal->section == AJ_SECTION_NETWORK)
            suggest_host(by_key, refusal, dialled, plan);
        else if (refusal->section != AJ_SECTION_FILESYSTEM)
            suggest(by_key, refusal, plan);
    }

    g_autoptr(GList) keys = g_list_sort(g_hash_table_get_keys(by_key), (GCompareFunc)strcmp);
    for (const GList *key = keys; key != NULL; key = key->next)
        g_ptr_array_add(suggestions, g_hash_table_lookup(by_key, key->data));
    return suggestions;
}

static char *format_line(const AjSuggestion *suggestion)
{
    g_autofree char *rule = aj_suggestion_format(suggestion);
    g_autofree char *programs = g_strjoinv(", ", (char **)suggestion->programs->pdata);
    g_autofree char *details = g_strjoinv(", ", (char **)suggestion->details->pdata);
    g_autofree char *who =
        g_strconcat(programs, *programs != '\0' && *details != '\0' ? ": " : "", details, NULL);

    if (suggestion->warning != NULL)
        return g_strdup_printf("# warning: %s %s%s%s%s", suggestion->subject, suggestion->warning,
                               *who != '\0' ? " (" : "", who, *who != '\0' ? ")" : "");
    return *who == '\0' ? g_steal_pointer(&rule) : g_strdup_printf("%-39s # %s", rule, who);
}

GString *aj_suggestions_format(const GPtrArray *suggestions)
{
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < suggestions->len; i++) {
        const AjSuggestion *suggestion = suggestions->pdata[i];
        g_autofree char *line = format_line(suggestion);
        g_autofree char *escaped = aj_text_escape(line);

        if (i == 0 ||
            suggestion->section != ((const AjSuggestion *)suggestions->pdata[i - 1])->section)
            g_string_append_printf(text, "%s[%s]\n", i == 0 ? "" : "\n",
                                   aj_section_name(suggestion->section));
        g_string_append_printf(text, "%s\n", escaped);
    }
    return text;
}

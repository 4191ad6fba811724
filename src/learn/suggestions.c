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

static void lesson_free(gpointer data)
{
    AjSuggestion *lesson = data;

    g_free(lesson->subject);
    g_free(lesson->caution);
    g_ptr_array_unref(lesson->programs);
    g_ptr_array_unref(lesson->details);
    g_free(lesson);
}

/* So that the line means the same to the rest of a team. */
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

char *aj_suggestion_format(const AjSuggestion *lesson)
{
    g_autofree char *subject = aj_rule_format_subject(&(AjRule){ .subject = lesson->subject });

    return g_strdup_printf("%s = %s", subject, aj_verdict_name(lesson->verdict));
}

/* The subject is the jail's choice, so the line is read back before anyone is offered it. */
static gboolean reads_back(const AjSuggestion *lesson, const AjPlan *plan)
{
    g_autofree char *text = aj_suggestion_format(lesson);
    g_autofree char *shown = aj_text_escape(text);
    g_auto(AjLine) line = { 0 };
    g_autoptr(AjRule) rule = NULL;

    return strcmp(text, shown) == 0 && aj_line_parse(text, &line, NULL) &&
           g_strcmp0(line.subject, lesson->subject) == 0 &&
           aj_read_rule(lesson->section, line.subject, line.value,
                        &(AjOrigin){ "learn", 1, AJ_LAYER_PROJECT }, plan->policy->context, &rule,
                        NULL) &&
           rule != NULL && rule->verdict == lesson->verdict;
}

static void add_once(GPtrArray *names, const char *name)
{
    if (name != NULL && names->len < MOST_NAMED &&
        !g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
        g_ptr_array_add(names, g_strdup(name));
}

static void learn(GHashTable *lessons, const AjRefusal *want, const AjPlan *plan)
{
    g_autofree char *subject = want->section == AJ_SECTION_FILESYSTEM
                                   ? spell_path(want->subject, plan)
                                   : g_strdup(want->subject);
    char *key = g_strdup_printf("%c%d%s", 'a' + want->section, want->caution != NULL, subject);
    AjSuggestion *lesson = g_hash_table_lookup(lessons, key);

    if (lesson == NULL) {
        lesson = g_new(AjSuggestion, 1);
        *lesson = (AjSuggestion){ want->section,
                                  g_steal_pointer(&subject),
                                  want->verdict,
                                  g_strdup(want->caution),
                                  g_ptr_array_new_null_terminated(1, g_free, TRUE),
                                  g_ptr_array_new_null_terminated(1, g_free, TRUE) };
        if (lesson->caution == NULL && !reads_back(lesson, plan))
            lesson->caution = g_strdup("cannot be written in a profile");
    }
    g_hash_table_insert(lessons, key, lesson);
    lesson->verdict = MAX(lesson->verdict, want->verdict);
    add_once(lesson->programs, want->program);
    add_once(lesson->details, want->detail);
}

static GHashTable *find_dialled_hosts(const AjRefusals *refusals)
{
    GHashTable *hosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = 0; i < refusals->all->len; i++) {
        const AjRefusal *want = refusals->all->pdata[i];
        const char *colon = strrchr(want->subject, ':');

        if (want->section == AJ_SECTION_NETWORK && colon != NULL)
            g_hash_table_add(hosts, g_strndup(want->subject, colon - want->subject));
    }
    return hosts;
}

/* That would beat a line for the same host without the port. */
static gboolean has_rule_of_its_own(const char *subject, const AjPolicy *policy)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_NETWORK];

    for (guint i = 0; i < rules->len; i++)
        if (strcmp(((const AjRule *)rules->pdata[i])->subject, subject) == 0)
            return TRUE;
    return FALSE;
}

static void learn_host(GHashTable *lessons, const AjRefusal *want, GHashTable *dialled,
                       const AjPlan *plan)
{
    g_autofree char *subject = g_strdup(want->subject);
    AjRefusal general = *want;

    /* Its connections tell more than the lookup before them. */
    if (g_hash_table_contains(dialled, subject))
        return;
    /* No port means these two. */
    if ((g_str_has_suffix(subject, ":443") || g_str_has_suffix(subject, ":80")) &&
        !g_str_has_prefix(subject, "localhost:") && !has_rule_of_its_own(subject, plan->policy))
        *strrchr(subject, ':') = '\0';
    general.subject = subject;
    learn(lessons, &general, plan);
}

GPtrArray *aj_suggestions_make(const AjRefusals *refusals, const AjPlan *plan)
{
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) dialled = find_dialled_hosts(refusals);
    g_autoptr(AjRefusals) grants = aj_grants_merge(refusals, plan);
    GPtrArray *lessons = g_ptr_array_new_with_free_func(lesson_free);

    for (guint i = 0; i < grants->all->len; i++)
        learn(by_key, grants->all->pdata[i], plan);
    for (guint i = 0; i < refusals->all->len; i++) {
        const AjRefusal *want = refusals->all->pdata[i];

        if (want->section == AJ_SECTION_NETWORK)
            learn_host(by_key, want, dialled, plan);
        else if (want->section != AJ_SECTION_FILESYSTEM)
            learn(by_key, want, plan);
    }

    g_autoptr(GList) keys = g_list_sort(g_hash_table_get_keys(by_key), (GCompareFunc)strcmp);
    for (const GList *key = keys; key != NULL; key = key->next)
        g_ptr_array_add(lessons, g_hash_table_lookup(by_key, key->data));
    return lessons;
}

static char *format_line(const AjSuggestion *lesson)
{
    g_autofree char *rule = aj_suggestion_format(lesson);
    g_autofree char *programs = g_strjoinv(", ", (char **)lesson->programs->pdata);
    g_autofree char *details = g_strjoinv(", ", (char **)lesson->details->pdata);
    g_autofree char *who =
        g_strconcat(programs, *programs != '\0' && *details != '\0' ? ": " : "", details, NULL);

    if (lesson->caution != NULL)
        return g_strdup_printf("# warning: %s %s%s%s%s", lesson->subject, lesson->caution,
                               *who != '\0' ? " (" : "", who, *who != '\0' ? ")" : "");
    return *who == '\0' ? g_steal_pointer(&rule) : g_strdup_printf("%-39s # %s", rule, who);
}

GString *aj_suggestions_format(const GPtrArray *lessons)
{
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < lessons->len; i++) {
        const AjSuggestion *lesson = lessons->pdata[i];
        g_autofree char *line = format_line(lesson);
        g_autofree char *escaped = aj_text_escape(line);

        if (i == 0 || lesson->section != ((const AjSuggestion *)lessons->pdata[i - 1])->section)
            g_string_append_printf(text, "%s[%s]\n", i == 0 ? "" : "\n",
                                   aj_section_name(lesson->section));
        g_string_append_printf(text, "%s\n", escaped);
    }
    return text;
}

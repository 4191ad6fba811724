#include "decide/question_text.h"

#include "common/json.h"
#include "common/path.h"
#include "common/text.h"
#include "decide/remembered.h"
#include "policy/clipboard.h"
#include "policy/signing.h"
#include "store/askers.h"

typedef struct {
    const char *kind;
    const char *verb;
    const char *grant_before;
    const char *grant_after;
} Wording;

static gboolean is_signing(const AjQuery *query)
{
    return query->section == AJ_SECTION_SERVICES && aj_signing_is_subject(query->subject);
}

gboolean aj_query_is_request(const AjQuery *query)
{
    return query->is_grant && g_str_has_prefix(query->subject, "--");
}

static const Wording *find_wording(const AjQuestionText *question)
{
    static const Wording wordings[AJ_SECTION_COUNT] = {
        [AJ_SECTION_FILESYSTEM] = { "change", "Keep the change to",
                                    "programs outside the jail obey the new ", "" },
        [AJ_SECTION_NETWORK] = { "connect", "Connect to", "connections to ", "" },
        [AJ_SECTION_PORTS] = { "publish", "Publish port",
                               "this machine reaches the jail's server at localhost:",
                               ", or at a free port if that is taken" },
        [AJ_SECTION_COMMANDS] = { "command", "Run", "every '", "'" },
        [AJ_SECTION_HTTP] = { "http", "Send", "every request ", "" },
        [AJ_SECTION_SERVICES] = { "service", "Open in", "opening any link in your ", "" },
    };
    static const Wording signing = { "service", "Sign with", "every signature for ", "" };
    static const Wording pasting = { "service", "Paste from the", "reading your ",
                                     " at any time, whatever you copy" };
    static const Wording credential = { "http", "Send with an unknown", "every request with this ",
                                        "" };
    static const Wording request = { "grant", "Grant", "", "" };
    const AjQuery *query = &question->query;

    if (aj_query_is_request(query))
        return &request;
    if (query->section == AJ_SECTION_HTTP && g_str_has_prefix(query->subject, "CREDENTIAL "))
        return &credential;
    if (query->section == AJ_SECTION_SERVICES && strcmp(query->subject, AJ_CLIPBOARD_SERVICE) == 0)
        return &pasting;
    return is_signing(query) ? &signing : &wordings[query->section];
}

GString *aj_question_to_json(const AjQuestionText *question)
{
    g_autofree char *time = aj_text_timestamp();
    GString *json = g_string_new(NULL);

    aj_json_open(json, NULL, '{');
    aj_json_number(json, "format", 1);
    aj_json_string(json, "id", question->id);
    aj_json_string(json, "run", question->run->id);
    aj_json_string(json, "name", question->run->name);
    aj_json_string(json, "kind", find_wording(question)->kind);
    aj_json_string(json, "subject", question->query.subject);
    aj_json_string(json, "program", question->query.program);
    aj_json_string(json, "detail", question->query.detail);
    aj_json_string(json, "project", question->run->plan->policy->context->project);
    aj_json_string(json, "time", time);
    if (aj_remembered_is_common(question->run->plan->policy, &question->query))
        aj_json_string(json, "scope", "user");
    aj_json_string(json, "topic", question->topic);
    aj_json_string(json, "joins", question->joins);
    aj_json_close(json, '}');
    return json;
}

GHashTable *aj_question_to_table(const AjQuestionText *question)
{
    g_autoptr(GString) json = aj_question_to_json(question);

    return aj_json_parse_flat(json->str);
}

static void append_project(GString *body, GHashTable *asker, const char *home)
{
    const char *project = g_hash_table_lookup(asker, "project");
    const char *name = g_hash_table_lookup(asker, "name");
    const char *in_home = aj_path_beneath(project, home);
    g_autofree char *path =
        g_strconcat(in_home != NULL ? "~/" : "", in_home != NULL ? in_home : project, NULL);
    g_autofree char *shown = aj_text_escape_short(path, 80);

    g_string_append(body, shown);
    if (name != NULL)
        g_string_append_printf(body, " (%s)", name);
}

static void append_projects(GString *body, const GPtrArray *askers, const char *home)
{
    if (askers->len > 1)
        g_string_append_printf(body, "%u jails ask: ", askers->len);
    else
        g_string_append(body, "Project: ");
    for (guint i = 0; i < askers->len; i++) {
        append_project(body, askers->pdata[i], home);
        g_string_append(body, i + 1 < askers->len ? ", " : ".\n");
    }
}

static void append_programs(GString *body, const GPtrArray *askers)
{
    g_autoptr(GHashTable) named = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < askers->len; i++) {
        const char *program = g_hash_table_lookup(askers->pdata[i], "program");

        program = program != NULL && *program != '\0' ? program : "a program";
        if (g_hash_table_add(named, (gpointer)program))
            g_string_append_printf(body, "%s%s", i == 0 ? "Asked by: " : ", ", program);
    }
}

/* Desktops cut off a long title's end, but the end of a host name tells who owns it. Keep that. */
static char *make_title(const AjQuestionText *question, const char *subject)
{
    const glong room = 40;
    glong length = g_utf8_strlen(subject, -1);

    gboolean fits = length <= room || question->query.section == AJ_SECTION_COMMANDS ||
                    question->query.section == AJ_SECTION_FILESYSTEM ||
                    question->query.section == AJ_SECTION_HTTP || is_signing(&question->query);

    return g_strdup_printf("%s %s%s?", find_wording(question)->verb, fits ? "" : "...",
                           fits ? subject : g_utf8_offset_to_pointer(subject, length - room));
}

void aj_question_to_prompt(const AjQuestionText *question, const GPtrArray *askers,
                           AjPromptRequest *request)
{
    const AjQuery *query = &question->query;
    const char *id = g_hash_table_lookup(aj_askers_newest(askers), "id");
    g_autofree char *subject = aj_text_escape_short(query->subject, AJ_QUESTION_LONGEST_SUBJECT);
    g_autofree char *title = make_title(question, subject);
    g_autoptr(GString) body = g_string_new(NULL);

    /* Some desktops join the lines, so each is a sentence. Text from the jail comes last. */
    append_projects(body, askers, question->run->plan->policy->context->home);
    g_string_append_printf(body, "Grants: %s%s%s.\n", find_wording(question)->grant_before, subject,
                           find_wording(question)->grant_after);
    g_string_append_printf(body, "In a terminal: agentjail approve %s\n", id);
    append_programs(body, askers);
    if (query->detail != NULL)
        g_string_append_printf(body, ", for: %s", query->detail);

    request->is_common = aj_remembered_is_common(question->run->plan->policy, query);
    g_strlcpy(request->title, title, sizeof request->title);
    g_strlcpy(request->body, body->str, sizeof request->body);
}

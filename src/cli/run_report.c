#include "cli/run_report.h"

#include <poll.h>
#include <stdio.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/json.h"
#include "common/text.h"
#include "decide/summary.h"
#include "git/refs.h"
#include "store/live.h"
#include "store/published.h"
#include "store/reviews.h"
#include "store/runs.h"

enum {
    LOOK_FOR_QUESTIONS_MS = 500,
};

const char *aj_run_report_get(const AjRunReport *report, const char *key)
{
    return report->start == NULL ? NULL : g_hash_table_lookup(report->start, key);
}

static char *find_branch(const char *project)
{
    AjRepository repository = { 0 };
    g_autofree char *checkout = project == NULL ? NULL : aj_repository_find_checkout(project, NULL);

    if (checkout != NULL)
        aj_repository_find(checkout, &repository);

    char *branch = aj_refs_name_branch(&repository);
    aj_repository_clear(&repository);
    return branch;
}

void aj_run_report_init(AjRunReport *report, const AjStore *store, const char *id,
                        gboolean is_running)
{
    g_autoptr(GHashTable) end = is_running ? NULL : aj_run_read_exit(store, id);
    const char *status = end == NULL ? NULL : g_hash_table_lookup(end, "status");

    *report = (AjRunReport){
        .store = store,
        .id = id,
        .start = aj_run_read_start(store, id),
        .is_running = is_running,
        .ports = is_running ? aj_published_read(store, id)
                            : g_array_new(FALSE, FALSE, sizeof(AjPublished)),
        .status = status == NULL ? -1 : (int)g_ascii_strtoll(status, NULL, 10),
        .ended = end == NULL ? NULL : g_strdup(g_hash_table_lookup(end, "time")),
    };
    report->branch = is_running ? find_branch(aj_run_report_get(report, "project"))
                                : g_strdup(aj_run_report_get(report, "branch"));
}

void aj_run_report_clear(AjRunReport *report)
{
    g_clear_pointer(&report->start, g_hash_table_unref);
    g_clear_pointer(&report->ports, g_array_unref);
    g_free(report->branch);
    g_free(report->ended);
}

GString *aj_run_report_begin_json(const AjRunReport *report)
{
    static const char *const members[] = { "name", "time", "project", "profile", "program" };
    GString *json = g_string_new(NULL);

    aj_json_open(json, NULL, '{');
    aj_json_string(json, "run", report->id);
    aj_json_string(json, "state", report->is_running ? "running" : "ended");
    for (gsize i = 0; i < G_N_ELEMENTS(members); i++)
        aj_json_string(json, members[i], aj_run_report_get(report, members[i]));
    aj_json_string(json, "branch", report->branch);

    aj_json_open(json, "ports", '[');
    for (guint i = 0; i < report->ports->len; i++) {
        aj_json_open(json, NULL, '{');
        aj_json_number(json, "host", g_array_index(report->ports, AjPublished, i).host);
        aj_json_number(json, "jail", g_array_index(report->ports, AjPublished, i).jail);
        aj_json_close(json, '}');
    }
    aj_json_close(json, ']');

    aj_json_string(json, "ended", report->ended);
    if (report->status >= 0)
        aj_json_number(json, "status", report->status);
    return json;
}

gboolean aj_run_is_started(const AjStore *store, const char *id)
{
    g_autoptr(GHashTable) start = aj_run_read_start(store, id);

    return start != NULL && g_strcmp0(g_hash_table_lookup(start, "mode"), "started") == 0;
}

guint aj_run_tell_questions(const AjStore *store, const char *id, GHashTable *told)
{
    g_autoptr(GPtrArray) questions = aj_live_questions(store);
    guint count = 0;

    for (guint i = 0; i < questions->len; i++) {
        GHashTable *question = questions->pdata[i];
        const char *name = g_hash_table_lookup(question, "id");

        if (name == NULL || strcmp(g_hash_table_lookup(question, "run"), id) != 0)
            continue;
        count++;
        if (told != NULL && g_hash_table_add(told, g_strdup(name)))
            aj_say("a question waits: %s %s; see agentjail pending, and answer with agentjail "
                   "approve %s or agentjail deny %s",
                   (const char *)g_hash_table_lookup(question, "kind"),
                   (const char *)g_hash_table_lookup(question, "subject"), name, name);
    }
    return count;
}

static void await_end(const AjStore *store, const char *id)
{
    g_autoptr(GHashTable) told = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    aj_autofd int control = aj_live_connect(store, id);

    while (control >= 0 &&
           poll(&(struct pollfd){ control, POLLIN, 0 }, 1, LOOK_FOR_QUESTIONS_MS) <= 0)
        aj_run_tell_questions(store, id, told);
    aj_run_await_release(store, id);
    aj_live_await_janitors(store);
}

static void print_json(const AjRunReport *report, const GArray *lines, gboolean has_review)
{
    g_autoptr(GString) json = aj_run_report_begin_json(report);

    aj_json_boolean(json, "review", has_review);
    aj_json_open(json, "summary", '[');
    for (guint i = 0; i < lines->len; i++) {
        const AjSummaryLine *line = &g_array_index(lines, AjSummaryLine, i);

        if (line->is_withdrawn)
            continue;
        aj_json_open(json, NULL, '{');
        aj_json_string(json, "kind", aj_summary_kind_name(line->kind));
        aj_json_string(json, "text", line->text);
        aj_json_string(json, "cure", line->cure);
        aj_json_close(json, '}');
    }
    aj_json_close(json, ']');
    aj_json_close(json, '}');
    puts(json->str);
}

int aj_run_report_end(const AjStore *store, const char *id, const AjArguments *arguments)
{
    g_auto(AjRunReport) report = { 0 };

    await_end(store, id);
    aj_run_report_init(&report, store, id, FALSE);

    const char *project = aj_run_report_get(&report, "project");
    g_autoptr(GArray) lines = aj_stored_summary_read(store, id);
    g_autoptr(AjReview) review = aj_review_find(store, NULL, id, NULL);

    if (arguments->json)
        print_json(&report, lines, review != NULL);
    if ((arguments->json ? fflush(stdout) == 0
                         : aj_summary_print_lines(lines, id, arguments->quiet)) &&
        project != NULL)
        aj_stored_summary_mark_shown(store, project, id);

    if (review != NULL && !arguments->json && !arguments->quiet)
        aj_say("the run's changes are under review; see them with agentjail diff, keep them with "
               "agentjail apply, drop them with agentjail discard");
    if (report.status >= 0)
        return report.status;
    aj_say("the run %s left no status, as when its agentjail process is killed; see agentjail log "
           "%s",
           id, id);
    return AJ_EXIT_FAILED;
}

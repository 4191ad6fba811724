#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/invocation.h"
#include "cli/run_report.h"
#include "cli/table.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/json.h"
#include "host/processes.h"
#include "store/live.h"
#include "store/published.h"
#include "store/reviews.h"
#include "store/runs.h"

#define HEADING(text) ((AjCell){ text, AJ_STYLE_STRONG })

enum {
    CPU_SAMPLE_MS = 200,
};

typedef struct {
    const char *id;
    pid_t supervisor;
    AjProcess total;
    gint64 cpu_milliseconds;
    gint64 cpu_percent;
} Jail;

static gint64 parse_time(const char *text)
{
    g_autoptr(GDateTime) time = text == NULL ? NULL : g_date_time_new_from_iso8601(text, NULL);

    return time == NULL ? 0 : g_date_time_to_unix(time);
}

static char *format_age(const char *started)
{
    gint64 then = parse_time(started);
    int seconds = then == 0 ? 0 : (int)(g_get_real_time() / G_USEC_PER_SEC - then);

    return g_strdup_printf("%d:%02d:%02d", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

static char *format_moment(const char *text)
{
    g_autoptr(GDateTime) local = g_date_time_new_from_unix_local(parse_time(text));

    return text == NULL || local == NULL ? NULL : g_date_time_format(local, "%F %T");
}

/* As --publish takes them. */
static char *format_ports(const GArray *ports)
{
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < ports->len; i++) {
        const AjPublished *port = &g_array_index(ports, AjPublished, i);

        g_string_append_printf(text, "%s%u", i > 0 ? "," : "", port->host);
        if (port->jail != port->host)
            g_string_append_printf(text, ":%u", port->jail);
    }
    return g_string_free(text, FALSE);
}

static AjCell cell(const char *text)
{
    return (AjCell){ text != NULL && *text != '\0' ? text : "-", AJ_STYLE_PLAIN };
}

/* Reads /proc instead of asking the supervisors, which may be suspended. */
static void measure(Jail *jails, guint count, gint64 since_ms)
{
    aj_autofd int proc = open("/proc", O_PATH | O_CLOEXEC);
    g_autoptr(GArray) all = aj_processes_list(proc);

    for (Jail *jail = jails; jail < jails + count; jail++) {
        g_autoptr(GArray) processes = aj_processes_of_jail(all, jail->supervisor);
        gint64 earlier = jail->cpu_milliseconds;

        jail->cpu_milliseconds = aj_processes_cpu_milliseconds(proc, processes);
        if (since_ms == 0)
            continue;
        jail->cpu_percent = MAX(jail->cpu_milliseconds - earlier, 0) * 100 / since_ms;
        aj_processes_read_pss(proc, processes);
        jail->total = aj_processes_total(processes);
    }
}

static Jail *sample_jails(const AjStore *store, const GPtrArray *runs)
{
    Jail *jails = g_new0(Jail, runs->len + 1);
    gint64 start = g_get_monotonic_time();

    for (guint i = 0; i < runs->len; i++) {
        aj_autofd int control = aj_live_connect(store, runs->pdata[i]);

        jails[i] = (Jail){ .id = runs->pdata[i], .supervisor = aj_live_supervisor(control) };
    }
    if (runs->len > 0) {
        measure(jails, runs->len, 0);
        g_usleep((gulong)CPU_SAMPLE_MS * 1000);
        measure(jails, runs->len, (g_get_monotonic_time() - start) / 1000);
    }
    return jails;
}

/* `jail` is NULL for a run that has ended. */
static void print_json(const AjRunReport *run, const Jail *jail)
{
    g_autoptr(GString) json = aj_run_report_begin_json(run);

    if (jail != NULL) {
        aj_json_number(json, "pid", jail->supervisor);
        aj_json_number(json, "memory", jail->total.memory);
        aj_json_number(json, "cpu_percent", jail->cpu_percent);
        aj_json_number(json, "tasks", jail->total.tasks);
    }
    aj_json_close(json, '}');
    puts(json->str);
}

static void add_row(AjTable *table, const AjRunReport *run, const Jail *jail)
{
    g_autofree char *age = format_age(aj_run_report_get(run, "time"));
    g_autofree char *memory = g_strdup_printf("%.1fM", (double)jail->total.memory / (1 << 20));
    g_autofree char *cpu = g_strdup_printf("%jd%%", (intmax_t)jail->cpu_percent);
    g_autofree char *tasks = g_strdup_printf("%jd", (intmax_t)jail->total.tasks);
    g_autofree char *ports = format_ports(run->ports);

    aj_table_add(table, cell(run->id), cell(aj_run_report_get(run, "name")), cell(age),
                 cell(memory), cell(cpu), cell(tasks), cell(aj_run_report_get(run, "profile")),
                 cell(aj_run_report_get(run, "program")), cell(ports), cell(run->branch),
                 cell(aj_run_report_get(run, "project")));
}

static void print_running(const AjStore *store, const GPtrArray *runs, gboolean as_json)
{
    g_autofree Jail *jails = sample_jails(store, runs);
    AjTable *table = aj_table_new();

    if (!as_json && runs->len == 0)
        aj_table_add(table, AJ_PLAIN("No jail is running."));
    else if (!as_json)
        aj_table_add(table, HEADING("RUN"), HEADING("NAME"), HEADING("TIME"), HEADING("MEMORY"),
                     HEADING("CPU"), HEADING("TASKS"), HEADING("PROFILE"), HEADING("PROGRAM"),
                     HEADING("PORTS"), HEADING("BRANCH"), HEADING("PROJECT"));

    for (guint i = 0; i < runs->len; i++) {
        g_auto(AjRunReport) run = { 0 };

        aj_run_report_init(&run, store, jails[i].id, TRUE);
        if (as_json)
            print_json(&run, &jails[i]);
        else
            add_row(table, &run, &jails[i]);
    }
    aj_table_finish(table);
}

static void add_ended_row(AjTable *table, const AjRunReport *run)
{
    g_autofree char *started = format_moment(aj_run_report_get(run, "time"));
    g_autofree char *status = run->status < 0 ? NULL : g_strdup_printf("%d", run->status);

    aj_table_add(table, cell(run->id), cell(aj_run_report_get(run, "name")), cell(started),
                 cell(status), cell(aj_run_report_get(run, "profile")),
                 cell(aj_run_report_get(run, "program")), cell(run->branch),
                 cell(aj_run_report_get(run, "project")));
}

static int compare_newest_first(gconstpointer a, gconstpointer b)
{
    return g_strcmp0(aj_run_report_get(b, "time"), aj_run_report_get(a, "time"));
}

static void print_ended(const AjStore *store, const GPtrArray *ids, const GPtrArray *running,
                        gboolean as_json)
{
    g_autoptr(GArray) runs = g_array_new(FALSE, FALSE, sizeof(AjRunReport));
    AjTable *table = aj_table_new();

    g_array_set_clear_func(runs, (GDestroyNotify)aj_run_report_clear);
    for (guint i = 0; i < ids->len; i++) {
        AjRunReport run;

        if (g_ptr_array_find_with_equal_func((GPtrArray *)running, ids->pdata[i], g_str_equal,
                                             NULL))
            continue;
        aj_run_report_init(&run, store, ids->pdata[i], FALSE);
        g_array_append_val(runs, run);
    }
    g_array_sort(runs, compare_newest_first);

    if (!as_json && runs->len > 0) {
        putchar('\n');
        aj_table_add(table, HEADING("ENDED"), HEADING("NAME"), HEADING("STARTED"),
                     HEADING("STATUS"), HEADING("PROFILE"), HEADING("PROGRAM"), HEADING("BRANCH"),
                     HEADING("PROJECT"));
    }
    for (guint i = 0; i < runs->len; i++)
        if (as_json)
            print_json(&g_array_index(runs, AjRunReport, i), NULL);
        else
            add_ended_row(table, &g_array_index(runs, AjRunReport, i));
    aj_table_finish(table);
}

static void print_review_json(const AjReview *review)
{
    g_autoptr(GString) json = g_string_new(NULL);

    aj_json_open(json, NULL, '{');
    aj_json_string(json, "run", aj_review_id(review));
    aj_json_string(json, "state", "review");
    aj_json_string(json, "project", review->project);
    aj_json_close(json, '}');
    puts(json->str);
}

/* A review whose jail still runs is listed only as that jail. */
static void print_reviews(const AjStore *store, const GPtrArray *running, gboolean as_json)
{
    g_autoptr(GPtrArray) reviews = aj_review_list(store);
    AjTable *table = aj_table_new();
    guint count = 0;

    for (guint i = 0; i < reviews->len; i++) {
        const AjReview *review = reviews->pdata[i];

        if (g_ptr_array_find_with_equal_func((GPtrArray *)running, aj_review_id(review),
                                             g_str_equal, NULL))
            continue;
        if (as_json) {
            print_review_json(review);
            continue;
        }
        if (count++ == 0) {
            putchar('\n');
            aj_table_add(table, HEADING("REVIEW"), HEADING("PROJECT"));
        }
        aj_table_add(table, AJ_PLAIN(aj_review_id(review)), AJ_PLAIN(review->project));
    }
    aj_table_finish(table);
}

int aj_cli_ps(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };

    if (!aj_invocation_init_store(&invocation, error))
        return AJ_EXIT_FAILED;

    /* The records are listed first, so that a run that starts now cannot pass for an ended one. */
    g_autoptr(GPtrArray) recorded = arguments->all ? aj_run_list(&invocation.store) : NULL;
    g_autoptr(GPtrArray) running = aj_live_runs(&invocation.store);

    print_running(&invocation.store, running, arguments->json);
    print_reviews(&invocation.store, running, arguments->json);
    if (recorded != NULL)
        print_ended(&invocation.store, recorded, running, arguments->json);
    return 0;
}

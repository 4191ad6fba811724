#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/invocation.h"
#include "cli/table.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/json.h"
#include "host/processes.h"
#include "store/live.h"
#include "store/reviews.h"
#include "store/runs.h"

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

static const char *member(GHashTable *start, const char *key)
{
    return start == NULL ? NULL : g_hash_table_lookup(start, key);
}

static char *format_age(const char *started)
{
    g_autoptr(GDateTime) then =
        started == NULL ? NULL : g_date_time_new_from_iso8601(started, NULL);
    int seconds =
        then == NULL ? 0 : (int)(g_get_real_time() / G_USEC_PER_SEC - g_date_time_to_unix(then));

    return g_strdup_printf("%d:%02d:%02d", seconds / 3600, seconds / 60 % 60, seconds % 60);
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

static void print_json(const Jail *jail, GHashTable *start)
{
    static const char *const members[] = { "time", "project", "profile", "program" };
    g_autoptr(GString) json = g_string_new(NULL);

    aj_json_open(json, NULL, '{');
    aj_json_string(json, "run", jail->id);
    aj_json_string(json, "state", "running");
    aj_json_number(json, "pid", jail->supervisor);
    for (gsize i = 0; i < G_N_ELEMENTS(members); i++)
        aj_json_string(json, members[i], member(start, members[i]));
    aj_json_number(json, "memory", jail->total.memory);
    aj_json_number(json, "cpu_percent", jail->cpu_percent);
    aj_json_number(json, "tasks", jail->total.tasks);
    aj_json_close(json, '}');
    puts(json->str);
}

static void add_row(AjTable *table, const Jail *jail, GHashTable *start)
{
    g_autofree char *age = format_age(member(start, "time"));
    g_autofree char *memory = g_strdup_printf("%.1fM", (double)jail->total.memory / (1 << 20));
    g_autofree char *cpu = g_strdup_printf("%jd%%", (intmax_t)jail->cpu_percent);
    g_autofree char *tasks = g_strdup_printf("%jd", (intmax_t)jail->total.tasks);

    aj_table_add(table, AJ_PLAIN(jail->id), AJ_PLAIN(age), AJ_PLAIN(memory), AJ_PLAIN(cpu),
                 AJ_PLAIN(tasks), AJ_PLAIN(member(start, "profile")),
                 AJ_PLAIN(member(start, "program")), AJ_PLAIN(member(start, "project")));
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
            aj_table_add(table, { "REVIEW", AJ_STYLE_STRONG }, { "PROJECT", AJ_STYLE_STRONG });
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

    g_autoptr(GPtrArray) runs = aj_live_runs(&invocation.store);
    g_autofree Jail *jails = sample_jails(&invocation.store, runs);
    AjTable *table = aj_table_new();

    if (!arguments->json && runs->len == 0)
        aj_table_add(table, AJ_PLAIN("No jail is running."));
    else if (!arguments->json)
        aj_table_add(table, { "RUN", AJ_STYLE_STRONG }, { "TIME", AJ_STYLE_STRONG },
                     { "MEMORY", AJ_STYLE_STRONG }, { "CPU", AJ_STYLE_STRONG },
                     { "TASKS", AJ_STYLE_STRONG }, { "PROFILE", AJ_STYLE_STRONG },
                     { "PROGRAM", AJ_STYLE_STRONG }, { "PROJECT", AJ_STYLE_STRONG });

    for (guint i = 0; i < runs->len; i++) {
        g_autoptr(GHashTable) start = aj_run_read_start(&invocation.store, jails[i].id);

        if (arguments->json)
            print_json(&jails[i], start);
        else
            add_row(table, &jails[i], start);
    }
    aj_table_finish(table);
    print_reviews(&invocation.store, runs, arguments->json);
    return 0;
}

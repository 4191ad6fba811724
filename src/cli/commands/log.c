#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/invocation.h"
#include "cli/run_report.h"
#include "cli/table.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/json.h"
#include "common/text.h"
#include "console/modes.h"
#include "console/output_filter.h"
#include "store/live.h"
#include "store/output_record.h"
#include "store/run_lookup.h"
#include "store/runs.h"
#include "store/summaries.h"

enum {
    /* Used only if no inotify instance is available. */
    POLL_MS = 200,
};

typedef struct {
    const char *key;
    const char *before;
    const char *after;
} Member;

static const Member subject_members[] = {
    { "subject", "", "" },
    { "run", "run ", ":" },
    { "name", "", "" },
    { "program", "(", ")" },
    { "project", "in ", "," },
    { "network", "network ", "," },
    { "gate", "gate ", "," },
    { "landlock_abi", "Landlock ABI ", "" },
    { "status", "status ", "" },
    { "count", "", " times in all" },
    { 0 },
};

static const Member cause_members[] = {
    { "reason", "- ", "" },
    { "rule", "- rule: ", "" },
    { "answered_by", "- answer: ", "" },
    { 0 },
};

typedef struct {
    const char *path;
    gboolean as_json;
    GString *unfinished;
    guint line;
} Log;

static char *join_members(GHashTable *event, const Member *members)
{
    GString *text = g_string_new(NULL);

    for (const Member *member = members; member->key != NULL; member++) {
        const char *value = g_hash_table_lookup(event, member->key);

        if (value != NULL)
            g_string_append_printf(text, "%s%s%s%s", text->len > 0 ? " " : "", member->before,
                                   value, member->after);
    }
    return g_string_free(text, FALSE);
}

/* Lines come one at a time, so the columns have fixed widths. */
static void print_event(GHashTable *event)
{
    const char *written = g_hash_table_lookup(event, "time");
    const char *kind = g_hash_table_lookup(event, "event");
    const char *verdict = g_hash_table_lookup(event, "verdict");
    g_autoptr(GDateTime) time =
        written == NULL ? NULL : g_date_time_new_from_iso8601(written, NULL);
    g_autoptr(GDateTime) local = time == NULL ? NULL : g_date_time_to_local(time);
    g_autofree char *shown = local == NULL ? NULL : g_date_time_format(local, "%F %T");
    g_autofree char *padded_kind = g_strdup_printf("%-7s", kind == NULL ? "" : kind);
    g_autofree char *padded_verdict = g_strdup_printf("%-5s", verdict == NULL ? "" : verdict);
    g_autofree char *subject = join_members(event, subject_members);
    g_autofree char *cause = join_members(event, cause_members);

    aj_print_row({ shown, AJ_STYLE_FAINT }, AJ_PLAIN(padded_kind),
                 { padded_verdict, aj_style_for_verdict(verdict) }, AJ_PLAIN(subject),
                 { cause, AJ_STYLE_FAINT });
}

static gboolean print_new_lines(Log *log, int fd, GError **error)
{
    g_autoptr(GString) text = aj_fd_read_all(fd, G_MAXINT);
    if (text == NULL)
        return aj_fail_errno(error, "cannot read %s", log->path);

    g_string_prepend(text, log->unfinished->str);
    char *line = text->str;
    for (char *end; (end = strchr(line, '\n')) != NULL; line = end + 1) {
        *end = '\0';
        log->line++;

        g_autoptr(GHashTable) event = aj_json_parse_flat(line);
        if (event == NULL)
            aj_say("%s:%u: this line is damaged, and is left out", log->path, log->line);
        else if (log->as_json)
            puts(line);
        else
            print_event(event);
    }
    g_string_assign(log->unfinished, line);
    return fflush(stdout) == 0 || aj_fail_errno(error, "cannot write the output");
}

/* Follows the log until `control`, the run's socket, closes. With -1, prints it only once. */
static gboolean print_log(const char *path, int control, gboolean as_json, GError **error)
{
    g_autoptr(GString) unfinished = g_string_new(NULL);
    Log log = { path, as_json, unfinished, 0 };
    aj_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return aj_fail_errno(error, "cannot open %s", path);

    aj_autofd int changes = control < 0 ? -1 : inotify_init1(IN_CLOEXEC);
    gboolean watched = changes >= 0 && inotify_add_watch(changes, path, IN_MODIFY) >= 0;
    struct pollfd waits[] = { { control, POLLIN, 0 }, { changes, POLLIN, 0 } };
    char events[4096];

    while (print_new_lines(&log, fd, error)) {
        if (control < 0 || waits[0].revents != 0)
            return TRUE;
        if (poll(waits, G_N_ELEMENTS(waits), watched ? -1 : POLL_MS) < 0 ||
            (waits[1].revents != 0 && read(changes, events, sizeof events) < 0))
            return aj_fail_errno(error, "cannot follow %s", path);
    }
    return FALSE;
}

static void print_summary(const AjStore *store, const char *id)
{
    g_autoptr(GArray) lines = aj_stored_summary_read(store, id);

    if (lines->len > 0)
        puts("\nSummary:");
    for (guint i = 0; i < lines->len; i++) {
        const AjSummaryLine *line = &g_array_index(lines, AjSummaryLine, i);

        aj_print("  %s", line->text);
        if (line->cure != NULL)
            aj_print("      %s", line->cure);
    }
}

static gboolean note_code(const char *code, gpointer modes)
{
    aj_modes_note(modes, code);
    return TRUE;
}

static gboolean print_output(const AjStore *store, const char *id, const AjArguments *arguments,
                             GError **error)
{
    if (arguments->follow || arguments->json)
        return aj_fail(error, "--output goes with neither --follow nor --json; to follow the "
                              "output, run agentjail attach");
    if (!aj_run_is_started(store, id))
        return aj_fail(error, "%s has no record of its output; only agentjail start keeps one", id);

    g_autoptr(GString) output = aj_output_record_read(store, id, G_MAXSIZE);
    g_autoptr(GString) shown = g_string_new(NULL);
    AjModes modes = { 0 };
    AjOutputFilter filter = { .accepts = note_code, .data = &modes };

    aj_output_filter(&filter, output->str, output->len, FALSE, shown);
    aj_output_filter_end(&filter, shown);
    if (isatty(STDOUT_FILENO))
        aj_modes_reset(&modes, shown);
    fwrite(shown->str, 1, shown->len, stdout);
    return TRUE;
}

int aj_cli_log(AjArguments *arguments, GError **error)
{
    g_auto(AjInvocation) invocation = { 0 };

    if (!aj_invocation_init(&invocation, arguments, error))
        return AJ_EXIT_FAILED;

    g_autofree char *id =
        aj_run_find(&invocation.store, aj_arguments_word(arguments), invocation.project, error);
    if (id == NULL)
        return AJ_EXIT_FAILED;
    if (arguments->output)
        return print_output(&invocation.store, id, arguments, error) ? 0 : AJ_EXIT_FAILED;

    g_autofree char *path = aj_run_log_path(&invocation.store, id);
    aj_autofd int control = arguments->follow ? aj_live_connect(&invocation.store, id) : -1;
    if (!print_log(path, control, arguments->json, error))
        return AJ_EXIT_FAILED;
    if (!arguments->json)
        print_summary(&invocation.store, id);
    return 0;
}

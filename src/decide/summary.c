#include "decide/summary.h"

#include <stdio.h>
#include <unistd.h>

#include "common/text.h"
#include "store/places.h"

enum {
    /* These are for each kind of line, so that a flood of one cannot crowd out another. */
    MAX_STORED = 1000,
    MAX_PRINTED = 20,
    MAX_PRINTED_REFUSALS = 10,
};

struct AjSummary {
    GArray *lines;
    GHashTable *seen[AJ_SUMMARY_KIND_COUNT]; /* key → the number of its latest line */
    guint counts[AJ_SUMMARY_KIND_COUNT];
    GArray *standing;        /* the numbers of the standing notices */
    AjStoredSummary *stored; /* NULL until the run has a log */
    gboolean had_terminal;
    gboolean has_no_reader;
    gboolean shown;
};

static gboolean has_terminal(void)
{
    return tcgetpgrp(STDERR_FILENO) >= 0;
}

AjSummary *aj_summary_new(void)
{
    AjSummary *summary = g_new(AjSummary, 1);

    *summary = (AjSummary){ .lines = aj_summary_lines_new(),
                            .standing = g_array_new(FALSE, FALSE, sizeof(int)),
                            .had_terminal = has_terminal() };
    for (AjSummaryKind kind = 0; kind < AJ_SUMMARY_KIND_COUNT; kind++)
        summary->seen[kind] = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return summary;
}

void aj_summary_free(AjSummary *summary)
{
    if (summary->stored != NULL)
        aj_stored_summary_close(summary->stored, summary->shown);
    for (AjSummaryKind kind = 0; kind < AJ_SUMMARY_KIND_COUNT; kind++)
        g_hash_table_unref(summary->seen[kind]);
    g_array_unref(summary->lines);
    g_array_unref(summary->standing);
    g_free(summary);
}

void aj_summary_store(AjSummary *summary, AjStoredSummary *stored)
{
    summary->stored = stored;
    for (guint i = 0; i < summary->lines->len; i++)
        aj_stored_summary_append(stored, &g_array_index(summary->lines, AjSummaryLine, i));
}

static AjSummaryLine *get_line(const AjSummary *summary, int number)
{
    return &g_array_index(summary->lines, AjSummaryLine, number);
}

/* A line is not added while another with the same `key` stands. Returns its number, or -1. */
static int add_once(AjSummary *summary, AjSummaryKind kind, const char *key, const char *text,
                    const char *cure)
{
    int number = (int)summary->lines->len;
    gpointer earlier;

    if (summary->counts[kind] == MAX_STORED ||
        (g_hash_table_lookup_extended(summary->seen[kind], key, NULL, &earlier) &&
         !get_line(summary, GPOINTER_TO_INT(earlier))->is_withdrawn))
        return -1;

    AjSummaryLine line = { kind, g_strdup(text), g_strdup(cure), FALSE };
    summary->counts[kind]++;
    g_hash_table_insert(summary->seen[kind], g_strdup(key), GINT_TO_POINTER(number));
    g_array_append_val(summary->lines, line);
    if (summary->stored != NULL)
        aj_stored_summary_append(summary->stored, &line);
    return number;
}

int aj_summary_add_refusal(AjSummary *summary, const char *subject, const char *program,
                           const char *cure)
{
    g_autofree char *key = g_strconcat(subject, "\n", cure, NULL);
    g_autofree char *text = program == NULL ? g_strdup_printf("refused %s", subject)
                                            : g_strdup_printf("refused %s (%s)", subject, program);

    return add_once(summary, AJ_SUMMARY_REFUSAL, key, text, cure);
}

void aj_summary_add_notice(AjSummary *summary, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    add_once(summary, AJ_SUMMARY_NOTICE, text, text, NULL);
}

void aj_summary_add_standing_notice(AjSummary *summary, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    int number = add_once(summary, AJ_SUMMARY_NOTICE, text, text, NULL);
    if (number >= 0)
        g_array_append_val(summary->standing, number);
}

void aj_summary_add_warning(AjSummary *summary, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    add_once(summary, AJ_SUMMARY_WARNING, text, text, NULL);
}

void aj_summary_withdraw(AjSummary *summary, int number)
{
    AjSummaryLine *line = get_line(summary, number);

    if (line->is_withdrawn)
        return;
    line->is_withdrawn = TRUE;
    if (summary->stored != NULL)
        aj_stored_summary_append(summary->stored, line);
}

void aj_summary_withdraw_offering(AjSummary *summary, const char *option)
{
    for (int number = 0; number < (int)summary->lines->len; number++) {
        const AjSummaryLine *line = get_line(summary, number);
        const char *found = strstr(line->cure != NULL ? line->cure : line->text, option);
        const char *rest = found == NULL ? NULL : found + strlen(option);

        if (line->kind != AJ_SUMMARY_WARNING && rest != NULL &&
            (*rest == '\0' || g_str_has_prefix(rest, ", or ")))
            aj_summary_withdraw(summary, number);
    }
}

void aj_summary_withdraw_told(AjSummary *summary, const AjStore *store, const char *repository)
{
    for (guint i = 0; i < summary->standing->len; i++) {
        int number = g_array_index(summary->standing, int, i);
        const AjSummaryLine *line = get_line(summary, number);
        g_autofree char *notice = g_strconcat(repository, ": ", line->text, NULL);

        if (!line->is_withdrawn && !aj_places_claim_notice(store, notice))
            aj_summary_withdraw(summary, number);
    }
}

/* Prints *heading before the first line, unless it is NULL, and clears it. */
static void print_kind(const GArray *lines, AjSummaryKind kind, const char *run_id,
                       const char **heading)
{
    guint room = kind == AJ_SUMMARY_REFUSAL ? MAX_PRINTED_REFUSALS : MAX_PRINTED;

    for (guint i = 0; i < lines->len; i++) {
        const AjSummaryLine *line = &g_array_index(lines, AjSummaryLine, i);

        if (line->kind != kind || line->is_withdrawn)
            continue;
        if (*heading != NULL)
            aj_say("%s", g_steal_pointer(heading));
        if (room-- == 0) {
            aj_say("and more; see them all with: agentjail log %s", run_id);
            return;
        }
        aj_say("%s", line->text);
        if (line->cure != NULL)
            aj_say("    %s", line->cure);
    }
}

/* Returns whether all of it was written. */
static gboolean print_lines(const GArray *lines, const char *run_id, const char *heading,
                            gboolean quiet)
{
    clearerr(stderr);
    for (AjSummaryKind kind = quiet ? AJ_SUMMARY_WARNING : 0; kind < AJ_SUMMARY_KIND_COUNT; kind++)
        print_kind(lines, kind, run_id, &heading);
    return fflush(stderr) == 0 && !ferror(stderr);
}

void aj_summary_print(AjSummary *summary, const char *run_id, gboolean quiet)
{
    /* A window that is closing may still accept output after its shell has gone. */
    summary->shown = !summary->has_no_reader && print_lines(summary->lines, run_id, NULL, quiet) &&
                     (!summary->had_terminal || has_terminal());
}

void aj_summary_lose_reader(AjSummary *summary)
{
    summary->has_no_reader = TRUE;
}

gboolean aj_summary_print_lines(const GArray *lines, const char *run_id, gboolean quiet)
{
    return print_lines(lines, run_id, NULL, quiet);
}

static gboolean print_earlier(const char *run, const GArray *lines, gpointer quiet)
{
    g_autofree char *heading = g_strdup_printf("run %s could not show you this at its end:", run);

    return print_lines(lines, run, heading, GPOINTER_TO_INT(quiet));
}

void aj_summary_print_unshown(const AjStore *store, const char *project, gboolean quiet)
{
    aj_stored_summaries_show(store, project, print_earlier, GINT_TO_POINTER(quiet));
}
